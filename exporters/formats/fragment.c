#include "exporters/formats/fragment.h"

#include <sodium.h>

#include "collector/base/cursor.h"

#define MAGIC "ATRACEJ1"

struct fragment fragment_of_block(struct text header, uint64_t number, struct text block)
{
    struct fragment fragment = {
        .number = number, .block_length = (uint32_t)block.length, .header = header, .piece = block};

    crypto_generichash(fragment.digest, sizeof(fragment.digest), (const uint8_t *)block.data,
                       block.length, NULL, 0);
    return fragment;
}

static void add_big_endian(struct buffer *out, uint64_t number, size_t size)
{
    while (size--)
        buffer_add_char(out, (char)(number >> 8 * size));
}

void fragment_add(struct buffer *out, const struct fragment *fragment)
{
    buffer_add_string(out, MAGIC);
    add_big_endian(out, fragment->number, 8);
    buffer_add(out, fragment->digest, sizeof(fragment->digest));
    add_big_endian(out, fragment->block_length, 4);
    add_big_endian(out, fragment->start, 4);
    add_big_endian(out, fragment->header.length, 2);
    buffer_add_text(out, fragment->header);
    buffer_add_text(out, fragment->piece);
}

bool fragment_parse(struct text message, struct fragment *fragment)
{
    struct cursor cursor = cursor_of(message);

    if (!text_is(cursor_take(&cursor, strlen(MAGIC)), MAGIC))
        return false;
    fragment->number = cursor_big_endian(&cursor, 8);
    cursor_copy(&cursor, fragment->digest, sizeof(fragment->digest));
    fragment->block_length = (uint32_t)cursor_big_endian(&cursor, 4);
    fragment->start = (uint32_t)cursor_big_endian(&cursor, 4);
    fragment->header = cursor_take(&cursor, cursor_big_endian(&cursor, 2));
    fragment->piece = cursor.rest;
    return !cursor.failed && fragment->piece.length &&
           fragment->start + fragment->piece.length <= fragment->block_length;
}
