/* The parts of a session file, as docs/format.md lays them out. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    SESSION_ID_LENGTH = 32, /* lower-case hex digits */
    SESSION_ID_SIZE = SESSION_ID_LENGTH + 1,
    JOURNAL_HASH_SIZE = 32,
    JOURNAL_BOOT_SIZE = 16,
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
