/*
 * Reads a session file that may be growing, damaged or hostile. It checks lengths and hashes, but
 * not signatures: that is the verifier's job. One thread per reader.
 */
#pragma once

#include "collector/base/error.h"
#include "collector/event/event.h"
#include "collector/journal/format.h"

struct journal_reader;

struct journal_block {
    uint64_t offset; /* in the file */
    uint64_t number;
    uint64_t first_seq;
    uint32_t count;
    int64_t earliest, latest;
    bool closes;
    struct text bytes; /* the whole block as stored; valid until the next block is read */
    const struct block_header *header; /* valid as long */
};

struct journal_damage {
    uint64_t offset;
    uint64_t length;
    uint64_t after_seq; /* the last good event before it */
    const char *what;
};

/* -ENODATA if the file is too young, or was cut too short, to have a header. */
int journal_reader_open(const char *path, struct journal_reader **reader, struct error *error);
void journal_reader_free(struct journal_reader *reader);
const struct journal_header *journal_reader_header(const struct journal_reader *reader);

/* The file's header as stored. */
struct text journal_reader_header_bytes(const struct journal_reader *reader);

/* `report` hears of each stretch that is skipped. */
void journal_reader_on_damage(struct journal_reader *reader,
                              void (*report)(void *context, const struct journal_damage *damage),
                              void *context);

/*
 * 1 with the next event, valid until the next call; 0 if there is no more for now (call again to
 * follow a growing file); or a negative errno. Each field's value is null or of its schema's type.
 */
int journal_reader_next(struct journal_reader *reader, struct event *event);

/* Moves to the next whole block without inflating it; 1, 0 or a negative errno, as above. */
int journal_reader_next_block(struct journal_reader *reader, struct journal_block *block);

/* As journal_reader_next, but 0 at the end of the current block. */
int journal_reader_next_in_block(struct journal_reader *reader, struct event *event);

/* Goes to the block at `offset`; 0 is the first block. */
void journal_reader_seek(struct journal_reader *reader, uint64_t offset);

/* The closing block has been read. */
bool journal_reader_closed(const struct journal_reader *reader);

/*
 * The header and offset of the last whole block, whose payload is not checked. 1, 0 if there is
 * none yet, -EBADMSG if there is only damage, or another negative errno. Seek before reading on.
 */
int journal_reader_last_block(struct journal_reader *reader, struct block_header *header,
                              uint64_t *offset);

/* The size of the file when the reader last looked. */
uint64_t journal_reader_size(const struct journal_reader *reader);
