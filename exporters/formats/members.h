/*
 * Writes the members of JSON objects. Each member ends with a comma, and closing takes the last one
 * back, so no caller tracks whether it is first. Names are our own, and need no escaping.
 */
#pragma once

#include "collector/base/escape.h"
#include "collector/event/json.h"

static inline void member_name(struct buffer *out, const char *name)
{
    size_t length = strlen(name);
    char *room = buffer_reserve(out, length + 3);

    room[0] = '"';
    memcpy(mempcpy(room + 1, name, length), (char[]){'"', ':'}, 2);
    out->length += length + 3;
}

static inline void member_int(struct buffer *out, const char *name, int64_t number)
{
    member_name(out, name);
    buffer_add_int(out, number);
    buffer_add_char(out, ',');
}

/* Begins a string that the caller fills with text of our own, and ends with member_unquote. */
static inline void member_quote(struct buffer *out, const char *name)
{
    member_name(out, name);
    buffer_add_char(out, '"');
}

static inline void member_unquote(struct buffer *out)
{
    buffer_add_string(out, "\",");
}

/* A string of our own. */
static inline void member_word(struct buffer *out, const char *name, const char *word)
{
    member_quote(out, name);
    buffer_add_string(out, word);
    member_unquote(out);
}

/* A number that the standard types as a string. */
static inline void member_digits(struct buffer *out, const char *name, int64_t number)
{
    member_quote(out, name);
    buffer_add_int(out, number);
    member_unquote(out);
}

static inline void member_id(struct buffer *out, const char *name, uint64_t id)
{
    member_quote(out, name);
    buffer_add_id(out, id);
    member_unquote(out);
}

/* Written even if it is empty. */
static inline void member_required(struct buffer *out, const char *name, struct text text)
{
    member_name(out, name);
    escape_json(out, text);
    buffer_add_char(out, ',');
}

/* Left out if it is empty. */
static inline void member_text(struct buffer *out, const char *name, struct text text)
{
    if (text.length)
        member_required(out, name, text);
}

/* Left out if it is null. */
static inline void member_value(struct buffer *out, const char *name, struct value value)
{
    if (value.kind != VALUE_NULL) {
        member_name(out, name);
        value_add_json(out, value);
        buffer_add_char(out, ',');
    }
}

/* A NULL name opens an item of a list, or the whole document. */
static inline void member_open(struct buffer *out, const char *name)
{
    if (name)
        member_name(out, name);
    buffer_add_char(out, '{');
}

static inline void member_open_list(struct buffer *out, const char *name)
{
    member_name(out, name);
    buffer_add_char(out, '[');
}

/* An object or a list that has stayed empty is taken back, with its name. */
static inline void member_close_with(struct buffer *out, char bracket)
{
    if (out->data[--out->length] == ',') {
        buffer_add(out, (char[]){bracket, ','}, 2);
    } else if (out->data[out->length - 1] == ':') {
        const char *quote = memrchr(out->data, '"', out->length - 2);

        out->length = (size_t)(quote - out->data);
    }
}

static inline void member_close(struct buffer *out)
{
    member_close_with(out, '}');
}

static inline void member_close_list(struct buffer *out)
{
    member_close_with(out, ']');
}

static inline void member_close_document(struct buffer *out)
{
    out->data[out->length - 1] = '}';
}

/* "object":{"name":"text"}, or nothing if the text is empty. */
static inline void member_wrapped(struct buffer *out, const char *object, const char *name,
                                  struct text text)
{
    if (text.length) {
        member_open(out, object);
        member_required(out, name, text);
        member_close(out);
    }
}
