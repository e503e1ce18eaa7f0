/* The ids of event types and fields, for user space and BPF programs alike. */
#pragma once

enum event_type {
    EVENT_UNKNOWN = 0, /* a type from a later release */
#define EVENT(id, symbol, ...) EVENT_##symbol = (id),
#include "schemas/events.def"
#undef EVENT
    EVENT_TYPE_LIMIT
};

enum field {
#define FIELD(id, symbol, ...) FIELD_##symbol = (id),
#include "schemas/fields.def"
#undef FIELD
    FIELD_LIMIT_ID
};
