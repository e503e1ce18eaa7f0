/* The parts of a session file, as docs/format.md lays them out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "collector/event/event.h"

#define JOURNAL_SUFFIX ".atrace"
#define JOURNAL_MAGIC "\211ATRACE\n"
#define BLOCK_MAGIC "\253BLK"

enum {
    SESSION_ID_LENGTH = 32, /* lower-case hex digits */
    SESSION_ID_SIZE = SESSION_ID_LENGTH + 1,
    JOURNAL_HASH_SIZE = 32,
    JOURNAL_HASH_HEX_SIZE = 2 * JOURNAL_HASH_SIZE + 1,
    JOURNAL_BOOT_SIZE = 16,
    JOURNAL_KEY_ID_SIZE = 8,
    JOURNAL_SIGNATURE_SIZE = 64,
    JOURNAL_LEVEL_COUNT = 6,

    JOURNAL_VERSION = 1,
    JOURNAL_MAGIC_SIZE = 8,
    JOURNAL_HEADER_SIZE = 128,
    BLOCK_MAGIC_SIZE = 4,
    BLOCK_SIGNED_SIZE = 184, /* the part of a block's header before the signature */
    BLOCK_HEADER_SIZE = 252,
    BLOCK_TRAILER_SIZE = 8,
    BLOCK_LENGTH_LIMIT = 32 << 20, /* of a payload, compressed or not */
};

struct journal_header {
    char session[SESSION_ID_SIZE];
    char node[65]; /* the host's name */
    uint8_t boot[JOURNAL_BOOT_SIZE];
    uint64_t cgroup_id;
    int64_t created;
    bool of_node; /* the node's own session */
};

/* Everything of this session before `position` in the ring called `ring` is in the file. */
struct journal_mark {
    uint64_t ring;
    uint64_t position;
};

/* What the session's events add up to so far. Each block states it, so `ls` reads only the last. */
struct journal_totals {
    uint64_t gaps, lost, findings;
    uint32_t level; /* of the gravest finding: an index of journal_level_names */
    bool paused, closed;
};

struct block_header {
    uint64_t number; /* from 1 */
    uint64_t first_seq;
    uint32_t count;
    uint32_t raw_length, payload_length;
    int64_t earliest, latest;
    struct journal_mark mark;
    uint64_t synced;    /* how much of the file was known to be on the disk */
    bool describes;     /* it holds session.start, session.update or session.end */
    uint64_t described; /* the offset of the last earlier block that does, or 0 */
    struct journal_totals totals;
    uint8_t key_id[JOURNAL_KEY_ID_SIZE];
    uint8_t payload_hash[JOURNAL_HASH_SIZE];
    uint8_t
        previous[JOURNAL_HASH_SIZE]; /* the hash of the header before: a block's, or the file's */
    uint8_t signature[JOURNAL_SIGNATURE_SIZE];
};

/* "none", then the levels of findings in rising order, then NULL. */
extern const char *const journal_level_names[JOURNAL_LEVEL_COUNT + 1];

bool session_id_is_valid(struct text id);

/* The id of the machine's present boot; zeroes if it cannot be read. */
void journal_current_boot(uint8_t boot[JOURNAL_BOOT_SIZE]);

/* Whether the file was begun before the last reboot, or on another machine. */
bool journal_is_of_other_boot(const struct journal_header *header);
void journal_hash(struct text bytes, uint8_t hash[JOURNAL_HASH_SIZE]);

/* The hash of a block's header as stored, in hex: how node.session names a file's last block. */
void block_header_hash_hex(const char bytes[BLOCK_HEADER_SIZE], char hex[JOURNAL_HASH_HEX_SIZE]);
void journal_totals_add(struct journal_totals *totals, const struct event *event);

void journal_header_store(const struct journal_header *header, char bytes[JOURNAL_HEADER_SIZE]);

/* 0, -EBADMSG if it is damaged, or -ENOTSUP for a later version. It fills `header` regardless. */
int journal_header_load(struct journal_header *header, const char bytes[JOURNAL_HEADER_SIZE]);

void block_header_store(const struct block_header *header, char bytes[BLOCK_HEADER_SIZE]);

/* False unless the magic and the checksum are right, and the sizes within their limits. */
bool block_header_load(struct block_header *header, const char bytes[BLOCK_HEADER_SIZE]);
void block_trailer_store(uint32_t payload_length, char bytes[BLOCK_TRAILER_SIZE]);

/* The payload's length, or 0 if this is no trailer. */
uint32_t block_trailer_load(const char bytes[BLOCK_TRAILER_SIZE]);

/* Whether `bytes` are exactly one block, with the right hash. Its signature is not checked. */
bool block_load(struct block_header *header, struct text bytes);

static inline uint64_t block_size(uint32_t payload_length)
{
    return (uint64_t)BLOCK_HEADER_SIZE + payload_length + BLOCK_TRAILER_SIZE;
}

static inline uint64_t block_last_seq(const struct block_header *header)
{
    return header->first_seq + header->count - 1;
}
