/* What the node's own sessions say became of each sandbox's session. */
#pragma once

#include "collector/base/table.h"
#include "collector/journal/format.h"

struct ledger_entry {
    char id[SESSION_ID_SIZE];
    bool closed, cut, removed;
    uint64_t last_seq; /* with `hash`, from when it was closed or cut */
    char hash[JOURNAL_HASH_HEX_SIZE];
    int64_t time; /* of the last word on it */
    bool at_risk; /* a power cut may have come before its file was as durable as that word */
    bool seen;    /* for the caller */
};

/* All zeroes is an empty ledger. */
struct ledger {
    struct table entries; /* by id */
    struct table boots;   /* those that the node has a session of */
    struct arena storage;
};

/* Takes in one of the node's sessions, as far as it can be read. Signatures are not checked. */
void ledger_read(struct ledger *ledger, const char *path);
void ledger_free(struct ledger *ledger);
