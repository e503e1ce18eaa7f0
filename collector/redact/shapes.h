/* Secrets that show what they are, wherever they stand: issuers' tokens, JWTs and private keys. */
#pragma once

#include "collector/redact/spans.h"

/* Every token has at least this many letters, digits, dots, dashes and underscores in a row. */
enum {
    SHAPE_SHORTEST = 20
};

/* `caseless` is for text that has lost its case, as DNS names have. Linear in the text. */
void shapes_find(struct text text, bool caseless, struct spans *found);
