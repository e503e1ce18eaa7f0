/* What stands in a secret's place: [redacted:1a2b3c4d], or [redacted:unchecked]. */
#pragma once

#include <stdint.h>

#include "collector/base/buffer.h"
#include "collector/redact/spans.h"

enum {
    MARKER_KEY_SIZE = 32
};

/* The length of the marker that `text` begins with, or 0. */
size_t marker_length(struct text text);

/*
 * Appends `text` with a marker for each span, and reorders `spans`. Spans that overlap share one
 * marker; one that lies within a marker already there is ignored.
 */
void markers_replace(struct buffer *out, struct text text, struct spans *spans,
                     const uint8_t key[MARKER_KEY_SIZE]);
