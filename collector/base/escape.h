/* The only ways in which a sandbox's bytes are shown. Each appends to `out`. */
#pragma once

#include "collector/base/buffer.h"

/* The length of the valid UTF-8 character that `text` begins with, or 0. */
size_t utf8_decode(struct text text, uint32_t *character);
bool utf8_is_valid(struct text text);

/* At most the first `length` bytes, and no part of a character. */
struct text utf8_head(struct text text, size_t length);

/* One line of inert text: controls, direction marks and bad bytes become \n, \x1b, \u202e, \xff. */
void escape_terminal(struct buffer *out, struct text text);

/* A JSON string with its quotes. Bad bytes become U+FFFD, and then the result is false. */
bool escape_json(struct buffer *out, struct text text);

/* As escape_terminal, and safe inside an element or a quoted attribute. */
void escape_html(struct buffer *out, struct text text);
