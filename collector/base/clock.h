/* Time, always in nanoseconds. */
#pragma once

#include <stdint.h>

#include "collector/base/buffer.h"

#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

/* Since 1970, UTC. It can jump: never order or time anything with it. */
int64_t clock_wall(void);
int64_t clock_monotonic(void);
void clock_sleep(int64_t duration);

/* The CPU time that the calling thread has used. */
int64_t clock_thread(void);

/* From `earlier` to `later`; 0 if the clock was set back in between. It cannot overflow. */
static inline int64_t clock_between(int64_t earlier, int64_t later)
{
    int64_t duration;

    if (later <= earlier)
        return 0;
    return __builtin_sub_overflow(later, earlier, &duration) ? INT64_MAX : duration;
}

/* 2026-01-02T03:04:05.000000006Z */
void clock_add_rfc3339(struct buffer *out, int64_t time);
