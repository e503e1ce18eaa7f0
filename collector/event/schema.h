/* The table of events and fields in schemas/, as data. */
#pragma once

#include "collector/base/text.h"
#include "schemas/ids.h"

enum field_type {
    TYPE_BOOL,
    TYPE_INT,
    TYPE_ID, /* stored as an integer, shown as an opaque string */
    TYPE_TEXT,
    TYPE_TEXT_LIST,
    TYPE_INT_LIST,
    TYPE_TEXT_MAP,
    TYPE_INT_MAP,
    TYPE_ANSWERS, /* a list of maps with the keys name, type, data (texts) and ttl */
};

enum presence {
    PRESENCE_NONE,
    PRESENCE_ALWAYS,
    PRESENCE_NULLABLE,
    PRESENCE_MAYBE
};

struct field_schema {
    struct text name; /* NUL-terminated too */
    enum field_type type;
    const char *meaning;
};

struct field_use {
    enum field field;
    enum presence presence;
};

struct event_schema {
    struct text name; /* NUL-terminated too */
    const char *meaning;
    const struct field_use *fields; /* up to one whose presence is PRESENCE_NONE */
};

extern const struct field_schema field_schemas[FIELD_LIMIT_ID];
extern const struct event_schema event_schemas[EVENT_TYPE_LIMIT];

/* EVENT_UNKNOWN if there is no such type. */
enum event_type schema_find_event(struct text name);

/* -1 if there is no such field. */
int schema_find_field(struct text name);

/*
 * Marks in `selected` the types that `pattern` names: one type (file.write), or a family (file,
 * file.*), in any letter case. False if it names none.
 */
bool schema_select_events(struct text pattern, bool selected[EVENT_TYPE_LIMIT]);
