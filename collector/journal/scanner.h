/*
 * Divides a session file into blocks and damage, and tells both from the unfinished end that a
 * write in progress, a crash or a power cut leaves. The reader and the verifier stand on it. Its
 * time is linear in the file's size, whatever the file claims.
 */
#pragma once

#include "collector/base/error.h"
#include "collector/journal/format.h"

struct scanner {
    int descriptor;
    uint64_t size;   /* when it last looked */
    uint64_t offset; /* of the next piece; the caller may set it */
    char header_bytes[JOURNAL_HEADER_SIZE];
    struct journal_header header;
    bool header_damaged;
    uint64_t zeroes_start, zeroes_end; /* the last run of them that was found to end the file */
    struct buffer stored, inflated;
    int failure; /* of a read, as a negative errno */
};

enum piece_kind {
    PIECE_END, /* nothing more for now; `length` bytes of an unfinished block may remain */
    PIECE_BLOCK,
    PIECE_DAMAGE,
};

struct piece {
    enum piece_kind kind;
    uint64_t offset, length;
    bool has_header; /* always so for a block */
    struct block_header header;
    char header_bytes[BLOCK_HEADER_SIZE];
    struct text bytes; /* of a block, whose hash is right; valid until the next piece */
    const char *what;  /* of damage */
};

/*
 * -ENODATA if the file ends before its header does, -EBADMSG if it is not a session file, -ENOTSUP
 * if it is of a later version. Close the scanner whatever the result.
 */
int scanner_open(struct scanner *scanner, const char *path, struct error *error);
void scanner_close(struct scanner *scanner);

/* 0 or a negative errno. It does not move past an unfinished end, which may yet be finished. */
int scanner_next(struct scanner *scanner, struct piece *piece);

/* Finds the block that ends where the file does, by its trailer. False if none does. */
bool scanner_last_block(struct scanner *scanner, struct piece *piece);

/* A block's events, valid until the next call. False if they are not what its header says. */
bool scanner_inflate(struct scanner *scanner, const struct piece *block, struct text *events);

/* Whether the piece has a disk sector, or its share of one, with nothing but zeroes in it. */
bool scanner_has_hole(struct scanner *scanner, const struct piece *piece);
