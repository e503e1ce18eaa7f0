#include "collector/base/encoding.h"

#include <errno.h>

#include "collector/base/cursor.h"
#include "collector/base/escape.h"

enum encoding {
    UTF8,
    UTF16_LITTLE,
    UTF16_BIG
};

enum {
    END_OF_FILE_MARK = 0x1a,
    NO_BREAK_SPACE = 0xa0,
    BYTE_ORDER_MARK = 0xfeff,
    NOT_A_CHARACTER = 0x110000
};

static enum encoding guess_encoding(struct text source)
{
    if (source.length < 2)
        return UTF8;
    if (text_starts_with(source, "\xff\xfe") || (source.data[0] && !source.data[1]))
        return UTF16_LITTLE;
    if (text_starts_with(source, "\xfe\xff") || (!source.data[0] && source.data[1]))
        return UTF16_BIG;
    return UTF8;
}

static uint32_t take_unit(struct cursor *input, enum encoding encoding)
{
    uint16_t unit = (uint16_t)cursor_big_endian(input, 2);

    return encoding == UTF16_BIG ? unit : __builtin_bswap16(unit);
}

static uint32_t take_character(struct cursor *input, enum encoding encoding)
{
    uint32_t character;

    if (encoding == UTF8) {
        size_t length = utf8_decode(input->rest, &character);

        cursor_take(input, length ? length : 1);
        return length ? character : NOT_A_CHARACTER;
    }
    character = take_unit(input, encoding);
    if (character < 0xd800 || character > 0xdfff)
        return character;
    uint32_t low = take_unit(input, encoding);

    if (character > 0xdbff || low < 0xdc00 || low > 0xdfff)
        return NOT_A_CHARACTER;
    return 0x10000 + ((character - 0xd800) << 10 | (low - 0xdc00));
}

static void add_utf8(struct buffer *out, uint32_t character)
{
    static const uint8_t leads[] = {0x00, 0xc0, 0xe0, 0xf0};
    unsigned tail = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);

    buffer_add_char(out, (char)(leads[tail] | character >> 6 * tail));
    while (tail--)
        buffer_add_char(out, (char)(0x80 | (character >> 6 * tail & 0x3f)));
}

static bool is_printable(uint32_t character)
{
    if (character < 0xa0)
        return (character >= ' ' && character < 0x7f) || character == '\t' || character == '\n';
    return character != 0xfffe && character != 0xffff && character != NOT_A_CHARACTER;
}

int encoding_normalise(const char *path, struct text source, struct buffer *out,
                       struct error *error)
{
    enum encoding encoding = guess_encoding(source);
    struct cursor input = cursor_of(source);
    uint32_t opener = 0; /* the line's first character after its indentation */
    uint32_t previous = 0;
    unsigned line = 1;

    while (input.rest.length) {
        uint32_t character = take_character(&input, encoding);
        bool skip = (character == '\n' && previous == '\r') ||
                    (character == BYTE_ORDER_MARK && !opener) ||
                    (character == END_OF_FILE_MARK && !input.rest.length);

        if (character == NO_BREAK_SPACE && (!opener || previous == ':' || previous == '-'))
            character = ' ';
        previous = character;
        if (character == '\r')
            character = '\n';
        if (skip || (opener == '#' && !is_printable(character)))
            continue;
        if (!is_printable(character))
            return error_set(error, EINVAL, "%s:%u: %s; save the file as plain UTF-8 text", path,
                             line, character < 0xa0 ? "a control character" : "not valid UTF-8");
        add_utf8(out, character);
        line += character == '\n';
        if (character == '\n')
            opener = 0;
        else if (!opener && character != ' ' && character != '\t')
            opener = character;
    }
    return 0;
}
