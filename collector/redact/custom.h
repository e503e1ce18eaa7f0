/* The patterns of the `redact` setting, in time that is linear whatever they are. */
#pragma once

#include <stdint.h>

#include "collector/base/error.h"
#include "collector/redact/spans.h"

/* All zeroes is no pattern. */
struct custom {
    struct custom_pattern *patterns;
    size_t count;
};

int custom_compile(struct custom *custom, const char *const *expressions, size_t count,
                   struct error *error);
void custom_free(struct custom *custom);

/* The texts of one event share an allowance of work, so many short ones gain nothing. */
void custom_begin_event(struct custom *custom);

/* A word that a pattern cannot settle within its allowance becomes an unchecked span. */
void custom_find(struct custom *custom, struct text text, bool caseless, struct spans *found);
