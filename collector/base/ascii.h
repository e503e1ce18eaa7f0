/* Letters, digits and case in ASCII alone, whatever the locale. */
#pragma once

#include "collector/base/text.h"

static inline bool ascii_is_digit(char byte)
{
    return byte >= '0' && byte <= '9';
}

static inline bool ascii_is_upper(char byte)
{
    return byte >= 'A' && byte <= 'Z';
}

static inline bool ascii_is_lower(char byte)
{
    return byte >= 'a' && byte <= 'z';
}

static inline bool ascii_is_alphanumeric(char byte)
{
    return ascii_is_lower((char)(byte | 0x20)) || ascii_is_digit(byte);
}

static inline bool ascii_is_space(char byte)
{
    return byte == ' ' || (byte >= '\t' && byte <= '\r');
}

static inline char ascii_lower(char byte)
{
    return (char)(ascii_is_upper(byte) ? byte | 0x20 : byte);
}

/* -1 if it is no hex digit. */
static inline int ascii_hex_value(char byte)
{
    char lower = ascii_lower(byte);

    if (ascii_is_digit(byte))
        return byte - '0';
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

/* Unlike with strchr, a NUL is in no set. */
static inline bool ascii_is_any(char byte, const char *set)
{
    return byte && strchr(set, byte);
}

/* Whether two texts are the same but for case. */
static inline bool ascii_equal(struct text a, struct text b)
{
    if (a.length != b.length)
        return false;
    for (size_t i = 0; i < a.length; i++) {
        if (ascii_lower(a.data[i]) != ascii_lower(b.data[i]))
            return false;
    }
    return true;
}

/* Whether `word`, in any case, is in `list`: lower-case words with a space between them. */
bool ascii_is_listed(struct text word, const char *list);
