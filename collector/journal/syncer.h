/* The thread that makes written files durable, so that no writer waits for a disk. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "collector/base/error.h"

struct syncer;

/* One file, shared between its writer and the thread. */
struct synced_file;

int syncer_start(struct syncer **syncer, struct error *error);

/* Syncs whatever is still due first. Release every file before. Accepts NULL. */
void syncer_stop(struct syncer *syncer);

struct synced_file *synced_file_new(const char *path);
const char *synced_file_path(const struct synced_file *file);

/* How many of the file's bytes are known to be on the disk. */
uint64_t synced_file_durable(const struct synced_file *file);

/* A sync that is due still happens. */
void synced_file_release(struct synced_file *file);

/*
 * The file has grown to `size`, and the last `new_names` components of its path were just made.
 * It is synced within 5 s, or at once if `urgent`. The queue is bounded: when it is full, one
 * sync of the whole file system stands in for those that did not fit.
 */
void syncer_request(struct syncer *syncer, struct synced_file *file, uint64_t size,
                    unsigned new_names, bool urgent);
