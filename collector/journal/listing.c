#include "collector/journal/listing.h"

#include <errno.h>
#include <stdlib.h>

#include "collector/journal/store.h"

static int add_file(void *context, const char *session, const char *path)
{
    struct listing *listing = context;
    struct journal_reader *reader;
    int result = journal_reader_open(path, &reader, NULL);

    (void)session;
    listing->sessions = memory_grow(listing->sessions, &listing->capacity, listing->count,
                                    sizeof(*listing->sessions));
    if (result == 0)
        result = overview_read(reader, &listing->storage, &listing->sessions[listing->count]);
    listing->count += result == 0;
    journal_reader_free(reader);
    return result == -EACCES ? result : 0;
}

static int by_start(const void *left, const void *right)
{
    const struct overview *a = left, *b = right;

    return a->started == b->started ? strcmp(a->id, b->id) : a->started < b->started ? -1 : 1;
}

int listing_read(struct listing *listing, const char *dir, const struct indicator_query *query,
                 struct error *error)
{
    (void)query;
    *listing = (struct listing){0};
    int result = store_for_each(dir, false, add_file, listing);

    if (listing->count)
        qsort(listing->sessions, listing->count, sizeof(*listing->sessions), by_start);
    return result < 0 ? store_explain(dir, result, error) : 0;
}

void listing_free(struct listing *listing)
{
    free(listing->sessions);
    arena_free(&listing->storage);
    *listing = (struct listing){0};
}
