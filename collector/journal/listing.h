/* The sandboxes' sessions in a state folder. The files decide; the catalog only saves reading. */
#pragma once

#include "collector/journal/overview.h"

struct indicator_query;

struct listing {
    struct overview *sessions; /* the oldest first */
    size_t count, capacity;
    struct arena storage;
};

/* Lists the sessions that match `query`, or all if it is NULL. Free it whatever the result. */
int listing_read(struct listing *listing, const char *dir, const struct indicator_query *query,
                 struct error *error);
void listing_free(struct listing *listing);
