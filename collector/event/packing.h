/* Values as MessagePack, and back from bytes that may be hostile. */
#pragma once

#include "collector/event/event.h"

enum {
    UNPACK_DEPTH_LIMIT = 8,
    UNPACK_VALUE_LIMIT = 1 << 21, /* four times what the longest argv needs */
};

void value_pack(struct buffer *out, const struct value *value);

/*
 * Takes one value off the front of `bytes`. Its texts point into them and its lists live in
 * `arena`; floats and extensions read as null. False if it is malformed, cut or past a limit.
 */
bool value_unpack(struct text *bytes, struct arena *arena, struct value *value);
