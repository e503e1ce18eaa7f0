#include "collector/correlate/packages/sites.h"

#include <stdlib.h>

enum {
    SITE_LIMIT = 2048,
    LEDGER_BUDGET = 4 << 20 /* bytes of entries */
};

struct ledger *ledger_new(void)
{
    struct ledger *ledger = memory_zeroed(1, sizeof(*ledger));

    TAILQ_INIT(&ledger->sites);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    if (!ledger)
        return;
    for (struct site *site = TAILQ_FIRST(&ledger->sites), *next; site; site = next) {
        next = TAILQ_NEXT(site, link);
        site_remove(ledger, site);
    }
    table_free(&ledger->sites_by_key, NULL);
    table_free(&ledger->entries_by_path, NULL);
    clues_free(&ledger->clues);
    buffer_free(&ledger->loss.path);
    buffer_free(&ledger->loss.problem);
    free(ledger);
}

struct site *site_find(struct ledger *ledger, struct site_key key, struct text place, bool create)
{
    struct buffer bytes = {0};

    buffer_add(&bytes, &key, sizeof(key));
    buffer_add_text(&bytes, place);
    struct site *site = table_get(&ledger->sites_by_key, buffer_text(&bytes));

    if (site || !create || ledger->sites_by_key.count == SITE_LIMIT) {
        buffer_free(&bytes);
        return site;
    }
    site = memory_zeroed(1, sizeof(*site));
    site->key = bytes;
    site->head.manager = (uint8_t)key.manager;
    site->head.is_archive = (uint8_t)key.is_archive;
    for (size_t state = 0; state < ENTRY_STATES; state++)
        TAILQ_INIT(&site->entries[state]);
    TAILQ_INSERT_TAIL(&ledger->sites, site, link);
    table_put(&ledger->sites_by_key, buffer_text(&site->key), site);
    return site;
}

void site_remove(struct ledger *ledger, struct site *site)
{
    for (enum entry_state state = 0; state < ENTRY_STATES; state++)
        site_drop(ledger, site, state);
    table_remove(&ledger->sites_by_key, buffer_text(&site->key));
    TAILQ_REMOVE(&ledger->sites, site, link);
    buffer_free(&site->key);
    buffer_free(&site->program);
    buffer_free(&site->tell_tale);
    buffer_free(&site->origins);
    free(site);
}

bool site_has(const struct site *site, enum entry_state state)
{
    return !TAILQ_EMPTY(&site->entries[state]);
}

bool site_is_spent(const struct site *site)
{
    return !site->running && !site_has(site, ENTRY_WAITING) && !site_has(site, ENTRY_READY) &&
           !site_has(site, ENTRY_SENT);
}

void site_move(struct site *site, enum entry_state from, enum entry_state to)
{
    while (site_has(site, from))
        entry_move(TAILQ_FIRST(&site->entries[from]), to);
}

void site_drop(struct ledger *ledger, struct site *site, enum entry_state state)
{
    for (struct entry *entry = TAILQ_FIRST(&site->entries[state]), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        entry_remove(ledger, entry);
    }
}

static size_t entry_size(struct text path, struct text url, struct text archive)
{
    return sizeof(struct entry) + path.length + url.length + archive.length;
}

static struct text place_text(char **room, struct text text)
{
    struct text copy = {*room, text.length};

    if (text.length)
        *room = mempcpy(*room, text.data, text.length);
    return copy;
}

bool entry_add(struct ledger *ledger, struct site *site, const struct claim *claim)
{
    size_t size = entry_size(claim->path, claim->url, claim->archive);

    if (ledger->bytes + size > LEDGER_BUDGET)
        return false;
    struct entry *entry = memory_zeroed(1, size);
    char *room = (char *)(entry + 1);

    entry->site = site;
    entry->path = place_text(&room, claim->path);
    entry->url = place_text(&room, claim->url);
    entry->archive = place_text(&room, claim->archive);
    TAILQ_INSERT_TAIL(&site->entries[ENTRY_WAITING], entry, link);
    table_put(&ledger->entries_by_path, entry->path, entry);
    ledger->bytes += size;
    return true;
}

void entry_move(struct entry *entry, enum entry_state state)
{
    TAILQ_REMOVE(&entry->site->entries[entry->state], entry, link);
    entry->state = state;
    TAILQ_INSERT_TAIL(&entry->site->entries[state], entry, link);
}

void entry_remove(struct ledger *ledger, struct entry *entry)
{
    if (table_get(&ledger->entries_by_path, entry->path) == entry)
        table_remove(&ledger->entries_by_path, entry->path);
    TAILQ_REMOVE(&entry->site->entries[entry->state], entry, link);
    ledger->bytes -= entry_size(entry->path, entry->url, entry->archive);
    free(entry);
}

void loss_add(struct loss *loss, int64_t time, struct text path, struct text problem)
{
    if (loss->count++)
        return;
    loss->time = time;
    buffer_set(&loss->path, path);
    buffer_set(&loss->problem, problem);
}
