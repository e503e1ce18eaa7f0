#include "collector/journal/reader.h"

#include <errno.h>
#include <stdlib.h>

#include "collector/event/codec.h"
#include "collector/journal/scanner.h"

struct journal_reader {
    struct scanner scanner;
    struct piece piece; /* the current block */
    struct event_decoder decoder;
    bool inflated;
    uint32_t events_left;
    uint64_t last_seq;     /* of the last event handed out, or passed over with its block */
    uint64_t expected_seq; /* where the next block should begin; 0 after a seek or damage */
    bool closed;
    bool header_reported;
    void (*report)(void *context, const struct journal_damage *damage);
    void *context;
};

int journal_reader_open(const char *path, struct journal_reader **reader, struct error *error)
{
    struct journal_reader *opened = memory_zeroed(1, sizeof(*opened));
    int result = scanner_open(&opened->scanner, path, error);

    opened->expected_seq = 1;
    if (result < 0)
        journal_reader_free(opened);
    *reader = result < 0 ? NULL : opened;
    return result;
}

void journal_reader_free(struct journal_reader *reader)
{
    if (!reader)
        return;
    scanner_close(&reader->scanner);
    event_decoder_free(&reader->decoder);
    free(reader);
}

const struct journal_header *journal_reader_header(const struct journal_reader *reader)
{
    return &reader->scanner.header;
}

struct text journal_reader_header_bytes(const struct journal_reader *reader)
{
    return (struct text){reader->scanner.header_bytes, JOURNAL_HEADER_SIZE};
}

void journal_reader_on_damage(struct journal_reader *reader,
                              void (*report)(void *context, const struct journal_damage *damage),
                              void *context)
{
    reader->report = report;
    reader->context = context;
}

static void report(struct journal_reader *reader, uint64_t length, const char *what)
{
    if (reader->report)
        reader->report(reader->context, &(struct journal_damage){reader->piece.offset, length,
                                                                 reader->last_seq, what});
}

static void enter_block(struct journal_reader *reader, struct journal_block *block)
{
    const struct block_header *header = &reader->piece.header;

    if (reader->expected_seq && header->first_seq != reader->expected_seq)
        report(reader, 0,
               header->first_seq > reader->expected_seq ? "blocks are missing or out of order"
                                                        : "a block is repeated or out of order");
    reader->expected_seq = header->first_seq + header->count;
    reader->events_left = header->count;
    reader->inflated = false;
    reader->closed |= header->totals.closed;
    *block = (struct journal_block){
        .offset = reader->piece.offset,
        .number = header->number,
        .first_seq = header->first_seq,
        .count = header->count,
        .earliest = header->earliest,
        .latest = header->latest,
        .closes = header->totals.closed,
        .bytes = reader->piece.bytes,
        .header = header,
    };
}

int journal_reader_next_block(struct journal_reader *reader, struct journal_block *block)
{
    if (reader->scanner.header_damaged && !reader->header_reported) {
        reader->header_reported = true;
        reader->piece.offset = 0;
        report(reader, JOURNAL_HEADER_SIZE, "the file's header is damaged");
    }
    if (reader->events_left)
        reader->last_seq = block_last_seq(&reader->piece.header);
    reader->events_left = 0;
    for (;;) {
        int result = scanner_next(&reader->scanner, &reader->piece);

        if (result < 0 || reader->piece.kind == PIECE_END)
            return result;
        if (reader->piece.kind == PIECE_BLOCK)
            break;
        report(reader, reader->piece.length, reader->piece.what);
        reader->expected_seq = 0;
    }
    enter_block(reader, block);
    return 1;
}

static int abandon_block(struct journal_reader *reader, const char *what)
{
    reader->events_left = 0;
    report(reader, reader->piece.length, what);
    return 0;
}

int journal_reader_next_in_block(struct journal_reader *reader, struct event *event)
{
    if (!reader->events_left)
        return 0;
    if (!reader->inflated) {
        struct text events;

        if (!scanner_inflate(&reader->scanner, &reader->piece, &events))
            return abandon_block(reader, "a block cannot be decompressed");
        event_decoder_start(&reader->decoder, events);
        reader->inflated = true;
    }
    enum decode_result result = event_decode(&reader->decoder, event);

    if (result == DECODE_MALFORMED)
        return abandon_block(reader, "a block holds a malformed event");
    if (result == DECODE_MISTYPED)
        report(reader, 0, "the next event has a field of the wrong type");
    event->seq = reader->last_seq = block_last_seq(&reader->piece.header) - --reader->events_left;
    return 1;
}

int journal_reader_next(struct journal_reader *reader, struct event *event)
{
    while (!journal_reader_next_in_block(reader, event)) {
        struct journal_block block;
        int result = journal_reader_next_block(reader, &block);

        if (result <= 0)
            return result;
    }
    return 1;
}

void journal_reader_seek(struct journal_reader *reader, uint64_t offset)
{
    bool to_start = offset <= JOURNAL_HEADER_SIZE;

    reader->scanner.offset = to_start ? JOURNAL_HEADER_SIZE : offset;
    reader->expected_seq = to_start;
    reader->last_seq = 0;
    reader->events_left = 0;
    reader->closed = false;
}

bool journal_reader_closed(const struct journal_reader *reader)
{
    return reader->closed;
}

int journal_reader_last_block(struct journal_reader *reader, struct block_header *header,
                              uint64_t *offset)
{
    struct piece piece;
    int found = 0;

    if (scanner_last_block(&reader->scanner, &piece)) {
        *header = piece.header;
        *offset = piece.offset;
        return 1;
    }
    /* The end is unfinished or damaged, so the only way there is from the start. */
    journal_reader_seek(reader, 0);
    do {
        int result = scanner_next(&reader->scanner, &piece);

        if (result < 0)
            return result;
        if (piece.kind == PIECE_BLOCK) {
            *header = piece.header;
            *offset = piece.offset;
            found = 1;
        } else if (piece.kind == PIECE_DAMAGE && !found) {
            found = -EBADMSG;
        }
    } while (piece.kind != PIECE_END);
    return found;
}

uint64_t journal_reader_size(const struct journal_reader *reader)
{
    return reader->scanner.size;
}
