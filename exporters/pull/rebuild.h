/*
 * Puts session files together from the messages of the `journal` format, in any order and with any
 * repeats. Messages are hostile: a file's name comes only from an id of 32 hex digits. The first
 * version of a block wins, and what a file in the folder already holds comes first of all.
 */
#pragma once

#include <stdint.h>

#include "collector/base/error.h"
#include "collector/base/text.h"

struct rebuild;

struct rebuild_totals {
    uint64_t messages, foreign; /* the latter are in some other format */
    uint64_t sessions, nodes, events;
    uint64_t unchanged; /* sessions whose file had it all */
    uint64_t doubtful;  /* sessions with two versions, or a file that could not be added to */
};

/* Makes `dir` (borrowed) if need be. Messages wait in a nameless file there, not in memory. */
int rebuild_new(const char *dir, struct rebuild **rebuild, struct error *error);
void rebuild_free(struct rebuild *rebuild);
int rebuild_take(struct rebuild *rebuild, struct text message, struct error *error);

/* Writes the files, and logs what is wrong with any. */
int rebuild_finish(struct rebuild *rebuild, struct rebuild_totals *totals, struct error *error);
