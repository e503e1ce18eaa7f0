/* A scratch state folder with a key and a sealer, and a disk that fails on demand. */
#pragma once

#include <limits.h>
#include <stdatomic.h>

#include "collector/journal/verify.h"
#include "collector/journal/writer.h"

struct journaled {
    char dir[PATH_MAX];
    char path[PATH_MAX]; /* of the session that was begun last */
    struct journal_header header;
    struct node_key *key;
    struct journal_sealer *sealer;
};

/* The calls to the disk's seam are counted from 1. A failing write first takes half its bytes. */
struct faults {
    atomic_uint calls, first_failing, last_failing;
    atomic_uint file_syncs, file_system_syncs;
    atomic_bool syncs_hang;
    void (*_Atomic on_unlink)(const char *path);
};

extern struct faults faults;

/* For cmocka. */
int journaled_set_up(void **state);
int journaled_tear_down(void **state);
#define JOURNALED_TEST(name) \
    cmocka_unit_test_setup_teardown(name, journaled_set_up, journaled_tear_down)

/* Waits for every sync that is due. No writer may be open. */
void journaled_restart(struct journaled *fixture);

/* A writer for the session whose id is that number, with its session.start pending. */
struct journal_writer *journaled_begin(struct journaled *fixture, unsigned number, const char *name,
                                       bool of_node);

/* Appends an event whose `detail` is that many bytes that do not compress. */
void journaled_append(struct journal_writer *writer, enum event_type type, size_t noise);
void journaled_flush(struct journal_writer *writer);
struct verification journaled_verify(const struct journaled *fixture, const char *path);

/* Polls until `condition` holds; the test fails after a minute. */
#define JOURNALED_AWAIT(condition)                   \
    for (int waited_ = 0; !(condition); waited_++) { \
        assert_true(waited_ < 12000);                \
        clock_sleep(5 * MILLISECOND);                \
    }
