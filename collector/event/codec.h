/*
 * Events as MessagePack, as docs/format.md lays them out. Each event leans on the one before it,
 * so a run of them is decoded from its start. All zeroes is an encoder at the start of a run.
 */
#pragma once

#include "collector/event/event.h"

struct event_encoder {
    struct buffer bytes;
    int64_t time;
    struct process process; /* the last one written; of its exe, only the length is valid */
    size_t exe_offset;      /* where that exe is in `bytes` */
};

/* Appends to `bytes`. The sequence number is not stored: it is the event's place in the run. */
void event_encode(struct event_encoder *encoder, const struct event *event);

/* Begins a new run, and keeps the memory. */
void event_encoder_reset(struct event_encoder *encoder);

/* All zeroes is a decoder with nothing to decode. */
struct event_decoder {
    struct text rest;
    int64_t time;
    struct process process;
    struct arena lists;
};

enum decode_result {
    DECODE_FINE,
    DECODE_MISTYPED, /* the event is usable, less a field that was not of its schema's type */
    DECODE_MALFORMED /* no event, and the rest of the run cannot be read */
};

/* `bytes` may be hostile. They are borrowed: decoded texts point into them. */
void event_decoder_start(struct event_decoder *decoder, struct text bytes);

/* The event's lists last until the next call. Fields from a later release are left out. */
enum decode_result event_decode(struct event_decoder *decoder, struct event *event);
void event_decoder_free(struct event_decoder *decoder);
