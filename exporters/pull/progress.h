/* A progress bar on standard error. It draws nothing unless that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zeroes is one that has not been drawn. */
struct progress {
    uint64_t done, total;
    int64_t drawn;
};

/* Cheap enough to call for each message. */
void progress_draw(struct progress *progress);

/* Draws it a last time, and ends its line. */
void progress_end(struct progress *progress);
