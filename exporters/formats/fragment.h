/*
 * A message of the `journal` format: one signed block of a session's file, or a piece of one that
 * is too large. It repeats the file's header, so it needs no earlier message. In network order:
 *
 *   8  "ATRACEJ1"        4  the block's length           2  the length of the file's header
 *   8  block number      4  the piece's place in it         the header, then the piece
 *   16 BLAKE2b of the whole block
 */
#pragma once

#include "collector/base/buffer.h"

enum {
    FRAGMENT_DIGEST_SIZE = 16,
    FRAGMENT_OVERHEAD = 8 + 8 + FRAGMENT_DIGEST_SIZE + 4 + 4 + 2,
};

struct fragment {
    uint64_t number;
    uint8_t digest[FRAGMENT_DIGEST_SIZE];
    uint32_t block_length;
    uint32_t start;
    struct text header, piece; /* borrowed */
};

/* The fragment that is all of a block. */
struct fragment fragment_of_block(struct text header, uint64_t number, struct text block);
void fragment_add(struct buffer *out, const struct fragment *fragment);

/* False unless `message` is a fragment whose piece lies inside its block. */
bool fragment_parse(struct text message, struct fragment *fragment);
