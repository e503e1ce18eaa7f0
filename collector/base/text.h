/* A borrowed run of bytes: not NUL-terminated, and not necessarily UTF-8. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct text {
    const char *data;
    size_t length;
};

#define TEXT(literal) ((struct text){"" literal, sizeof(literal) - 1})
#define ARRAY_LENGTH(array) (sizeof(array) / sizeof((array)[0]))

static inline struct text text_of(const char *string)
{
    return (struct text){string, strlen(string)};
}

static inline bool text_equal(struct text a, struct text b)
{
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

static inline bool text_is(struct text text, const char *string)
{
    return text_equal(text, text_of(string));
}

/* At most the first `length` bytes. */
static inline struct text text_head(struct text text, size_t length)
{
    return (struct text){text.data, length < text.length ? length : text.length};
}

/* What is left after at most `count` bytes. */
static inline struct text text_skip(struct text text, size_t count)
{
    if (count >= text.length)
        return TEXT("");
    return (struct text){text.data + count, text.length - count};
}

static inline bool text_starts_with(struct text text, const char *prefix)
{
    return text_is(text_head(text, strlen(prefix)), prefix);
}

static inline bool text_ends_with(struct text text, const char *suffix)
{
    size_t length = strlen(suffix);

    return text.length >= length && text_is(text_skip(text, text.length - length), suffix);
}

static inline bool text_contains(struct text text, const char *part)
{
    return text.length > 0 && memmem(text.data, text.length, part, strlen(part)) != NULL;
}

/* Takes from `rest` what stands before the next `separator`, and drops that separator. */
static inline struct text text_split(struct text *rest, char separator)
{
    const char *found = rest->length ? memchr(rest->data, separator, rest->length) : NULL;
    struct text part = text_head(*rest, found ? (size_t)(found - rest->data) : rest->length);

    *rest = text_skip(*rest, part.length + 1);
    return part;
}

/* What follows the last slash. */
static inline struct text text_basename(struct text path)
{
    const char *slash = path.length ? memrchr(path.data, '/', path.length) : NULL;

    return slash ? text_skip(path, (size_t)(slash - path.data) + 1) : path;
}

/* What stands before the last slash; empty if there is none. */
static inline struct text text_dirname(struct text path)
{
    size_t length = path.length - text_basename(path).length;

    return text_head(path, length ? length - 1 : 0);
}

/* The text less `suffix`, or all of it if it does not end so. */
static inline struct text text_without(struct text text, const char *suffix)
{
    return text_ends_with(text, suffix) ? text_head(text, text.length - strlen(suffix)) : text;
}

/* What follows the first `part`; empty if there is none. */
static inline struct text text_after(struct text text, const char *part)
{
    const char *found = text.length ? memmem(text.data, text.length, part, strlen(part)) : NULL;

    return found ? text_skip(text, (size_t)(found - text.data) + strlen(part)) : TEXT("");
}

/* Without spaces, tabs and line ends at either end. */
static inline struct text text_trim(struct text text)
{
    while (text.length && text.data[0] && strchr(" \t\r\n", text.data[0]))
        text = text_skip(text, 1);
    while (text.length && text.data[text.length - 1] &&
           strchr(" \t\r\n", text.data[text.length - 1]))
        text.length--;
    return text;
}

/* Copies as much as fits into `size` bytes, with a NUL after it. */
static inline void text_copy(char *to, size_t size, struct text from)
{
    from = text_head(from, size - 1);
    if (from.length)
        memcpy(to, from.data, from.length);
    to[from.length] = '\0';
}
