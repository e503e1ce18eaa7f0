/* The native JSON form of an event. Each function appends to `out`, with no newline. */
#pragma once

#include "collector/event/event.h"

void event_add_json(struct buffer *out, const char *session, const struct event *event);

/* Any value, by its kind. False if some text in it was not UTF-8, and shows U+FFFD. */
bool value_add_json(struct buffer *out, struct value value);

/* The `process` object. */
bool process_add_json(struct buffer *out, const struct process *process);

/* The `raw` object: the exact bytes of each of the event's texts that is not UTF-8. */
void event_add_raw_json(struct buffer *out, const struct event *event);
