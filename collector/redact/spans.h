/* The stretches of one text that are secret. Finders add them in any order; they may overlap. */
#pragma once

#include "collector/base/memory.h"

struct span {
    const char *start, *end;
    bool unchecked; /* not known to be a secret, but withheld because the search gave up */
};

/* All zeroes is empty. Its holder frees `items`. */
struct spans {
    struct span *items;
    size_t count, capacity;
};

static inline void spans_add(struct spans *spans, struct text secret, bool unchecked)
{
    if (secret.length == 0)
        return;
    spans->items = memory_grow(spans->items, &spans->capacity, spans->count, sizeof(struct span));
    spans->items[spans->count++] =
        (struct span){secret.data, secret.data + secret.length, unchecked};
}
