/*
 * A user's regular expression (PCRE2) over a sandbox's bytes. PCRE2's own match limit starts anew
 * at each position and ignores long scans, so it allows quadratic time; here the caller grants a
 * number of steps for the whole search. One thread per regex.
 */
#pragma once

#include <stdint.h>

#include "collector/base/error.h"
#include "collector/base/text.h"

enum regex_flags {
    REGEX_IGNORE_CASE = 1,
    REGEX_MULTILINE = 2,
    REGEX_DOT_ALL = 4,
    REGEX_NOT_EMPTY = 8,
};

enum regex_result {
    REGEX_ABSENT,
    REGEX_FOUND,
    REGEX_UNDECIDED /* the steps, or the memory for backtracking, ran out */
};

struct regex_search {
    struct text subject;
    size_t from;       /* a match begins here at the earliest, */
    size_t last_start; /* and here at the latest */
    int64_t steps;     /* what may be spent; afterwards, what is left */
};

struct regex;

/* A wrong expression is -EINVAL. The message gives cause and place, and does not quote it. */
int regex_new(const char *expression, unsigned flags, struct regex **regex, struct error *error);
void regex_free(struct regex *regex);
enum regex_result regex_find(struct regex *regex, struct regex_search *search);

/* After REGEX_FOUND: what the group of that name matched; without one, the whole match. */
struct text regex_match(const struct regex *regex, struct text subject, const char *group);
