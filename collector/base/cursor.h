/*
 * The bounded reader for bytes from outside. A read past the end sets `failed`, returns zero or
 * nothing, and so does every later read: check `failed` once, after a group of reads.
 */
#pragma once

#include <stdint.h>

#include "collector/base/text.h"

struct cursor {
    struct text rest;
    bool failed;
};

static inline struct cursor cursor_of(struct text bytes)
{
    return (struct cursor){bytes, false};
}

static inline struct text cursor_take(struct cursor *cursor, size_t length)
{
    if (cursor->failed || length > cursor->rest.length) {
        *cursor = (struct cursor){TEXT(""), true};
        return TEXT("");
    }
    struct text taken = text_head(cursor->rest, length);

    cursor->rest = text_skip(cursor->rest, length);
    return taken;
}

/* Fills `to` with the next `size` bytes, or with zeroes. */
static inline void cursor_copy(struct cursor *cursor, void *to, size_t size)
{
    struct text bytes = cursor_take(cursor, size);

    if (bytes.length == size)
        memcpy(to, bytes.data, size);
    else
        memset(to, 0, size);
}

/* An unsigned number of `size` bytes, at most 8, in network order. */
static inline uint64_t cursor_big_endian(struct cursor *cursor, size_t size)
{
    struct text bytes = cursor_take(cursor, size);
    uint64_t number = 0;

    for (size_t i = 0; i < bytes.length; i++)
        number = number << 8 | (uint8_t)bytes.data[i];
    return number;
}

/* The bytes that follow their own length, which is a number of `size` bytes in network order. */
static inline struct text cursor_counted(struct cursor *cursor, size_t size)
{
    return cursor_take(cursor, cursor_big_endian(cursor, size));
}
