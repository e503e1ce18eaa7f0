/* A growing run of bytes that its holder owns. All zeroes is an empty buffer. */
#pragma once

#include <stdint.h>

#include "collector/base/text.h"

struct buffer {
    char *data;
    size_t length;
    size_t capacity;
};

void buffer_grow(struct buffer *buffer, size_t extra);
void buffer_free(struct buffer *buffer);

/* Room for `extra` more bytes. The caller adds what it wrote there to `length`. */
static inline char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    if (!buffer->data || extra > buffer->capacity - buffer->length)
        buffer_grow(buffer, extra);
    return buffer->data + buffer->length;
}

static inline void buffer_add(struct buffer *buffer, const void *bytes, size_t length)
{
    if (length) {
        memcpy(buffer_reserve(buffer, length), bytes, length);
        buffer->length += length;
    }
}

static inline void buffer_add_text(struct buffer *buffer, struct text text)
{
    buffer_add(buffer, text.data, text.length);
}

/* Replaces the contents with `text`, which must lie outside the buffer. */
static inline void buffer_set(struct buffer *buffer, struct text text)
{
    buffer->length = 0;
    buffer_add_text(buffer, text);
}

static inline void buffer_add_string(struct buffer *buffer, const char *string)
{
    buffer_add(buffer, string, strlen(string));
}

static inline void buffer_add_char(struct buffer *buffer, char byte)
{
    *buffer_reserve(buffer, 1) = byte;
    buffer->length++;
}

static inline struct text buffer_text(const struct buffer *buffer)
{
    return buffer->data ? (struct text){buffer->data, buffer->length} : TEXT("");
}

/* The contents with a NUL after them; valid until the next change. */
static inline const char *buffer_string(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}

void buffer_add_int(struct buffer *buffer, int64_t number);

/* Sixteen lower-case hex digits: the form of process and flow ids. */
void buffer_add_id(struct buffer *buffer, uint64_t id);
void buffer_add_base64(struct buffer *buffer, struct text bytes);
void buffer_printf(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
