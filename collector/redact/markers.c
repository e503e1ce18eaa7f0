#include "collector/redact/markers.h"

#include <sodium.h>
#include <stdlib.h>

#include "collector/base/ascii.h"

#define OPENING "[redacted:"
#define UNCHECKED OPENING "unchecked]"

enum {
    FINGERPRINT_BYTES = 4,
    MARKER_LENGTH = sizeof(OPENING) + 2 * FINGERPRINT_BYTES,
    CASELESS_FROM = 20,
};

size_t marker_length(struct text text)
{
    if (!text_starts_with(text, OPENING))
        return 0;
    if (text_starts_with(text, UNCHECKED))
        return strlen(UNCHECKED);
    if (text.length < MARKER_LENGTH || text.data[MARKER_LENGTH - 1] != ']')
        return 0;
    for (size_t i = strlen(OPENING); i < MARKER_LENGTH - 1; i++) {
        if (ascii_hex_value(text.data[i]) < 0)
            return 0;
    }
    return MARKER_LENGTH;
}

static bool is_within_marker(struct text text, struct span span)
{
    size_t start = (size_t)(span.start - text.data);

    for (size_t back = 0; back <= start && back < sizeof(UNCHECKED); back++) {
        if (text.data[start - back] == '[')
            return span.start - back + marker_length(text_skip(text, start - back)) >= span.end;
    }
    return false;
}

/*
 * One secret has one fingerprint however it travelled: a URL percent-encodes it, and a DNS name
 * loses its case. Short secrets keep their case, as two passwords may differ in nothing else.
 */
static size_t normalise(char *to, struct text secret)
{
    size_t length = 0;

    for (size_t i = 0; i < secret.length; i++) {
        bool may_be_escape = secret.data[i] == '%' && i + 2 < secret.length;
        int high = may_be_escape ? ascii_hex_value(secret.data[i + 1]) : -1;
        int low = may_be_escape ? ascii_hex_value(secret.data[i + 2]) : -1;

        to[length++] = (char)(high >= 0 && low >= 0 ? high << 4 | low : secret.data[i]);
        i += high >= 0 && low >= 0 ? 2 : 0;
    }
    for (size_t i = 0; length >= CASELESS_FROM && i < length; i++)
        to[i] = ascii_lower(to[i]);
    return length;
}

static void add_fingerprint(struct buffer *out, struct text secret, const uint8_t *key)
{
    uint8_t hash[crypto_generichash_BYTES_MIN];
    char digits[2 * FINGERPRINT_BYTES + 1];
    char *spare = buffer_reserve(out, secret.length);
    size_t length = normalise(spare, secret);

    crypto_generichash(hash, sizeof(hash), (const uint8_t *)spare, length, key, MARKER_KEY_SIZE);
    sodium_memzero(spare, length);
    buffer_add_string(out, OPENING);
    buffer_add_string(out, sodium_bin2hex(digits, sizeof(digits), hash, FINGERPRINT_BYTES));
    buffer_add_char(out, ']');
}

static int compare_starts(const void *left, const void *right)
{
    const struct span *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

void markers_replace(struct buffer *out, struct text text, struct spans *spans,
                     const uint8_t key[MARKER_KEY_SIZE])
{
    const char *copied = text.data;

    qsort(spans->items, spans->count, sizeof(struct span), compare_starts);
    for (size_t i = 0; i < spans->count;) {
        struct span span = spans->items[i++];

        for (; i < spans->count && spans->items[i].start < span.end; i++) {
            span.end = spans->items[i].end > span.end ? spans->items[i].end : span.end;
            span.unchecked |= spans->items[i].unchecked;
        }
        if (is_within_marker(text, span))
            continue;
        buffer_add(out, copied, (size_t)(span.start - copied));
        if (span.unchecked)
            buffer_add_string(out, UNCHECKED);
        else
            add_fingerprint(out, (struct text){span.start, (size_t)(span.end - span.start)}, key);
        copied = span.end;
    }
    buffer_add(out, copied, (size_t)(text.data + text.length - copied));
}
