/*
 * A user's regular expression (PCRE2) over a sandbox's bytes. PCRE2's own match limit starts anew
 * at each position and ignores long scans, so it allows quadratic time; here the caller grants a
 * number of steps for the whole search. One thread per pattern.
 */
#pragma once

#include <stdint.h>

#include "collector/base/error.h"
#include "collector/base/text.h"

enum pattern_flags {
    PATTERN_IGNORE_CASE = 1,
    PATTERN_MULTILINE = 2,
    PATTERN_DOT_ALL = 4,
    PATTERN_NOT_EMPTY = 8,
};

enum pattern_result {
    PATTERN_ABSENT,
    PATTERN_FOUND,
    PATTERN_UNDECIDED /* the steps, or the memory for backtracking, ran out */
};

struct pattern_search {
    struct text subject;
    size_t from;       /* a match begins here at the earliest, */
    size_t last_start; /* and here at the latest */
    int64_t steps;     /* what may be spent; afterwards, what is left */
};

struct pattern;

/* A wrong expression is -EINVAL. The message gives cause and place, and does not quote it. */
int pattern_new(const char *expression, unsigned flags, struct pattern **pattern,
                struct error *error);
void pattern_free(struct pattern *pattern);
enum pattern_result pattern_find(struct pattern *pattern, struct pattern_search *search);

/* After PATTERN_FOUND: what the group of that name matched; without one, the whole match. */
struct text pattern_match(const struct pattern *pattern, struct text subject, const char *group);
