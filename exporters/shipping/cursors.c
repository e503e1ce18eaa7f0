#include "exporters/shipping/cursors.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "collector/base/clock.h"
#include "collector/base/files.h"
#include "collector/base/table.h"

#define LOCK_PATIENCE (5 * SECOND)

/* A slot of the file. A free one keeps its entry, and waits in `unused`. */
struct entry {
    struct shipped_slot slot;
    uint32_t index;
    bool used, changed, seen;
    struct entry *next_changed, *next_unused;
};

struct cursors {
    int file;
    struct table by_session;
    struct entry *changed, *unused;
    uint32_t count;
    struct arena entries;
};

static struct entry *append_entry(struct cursors *cursors)
{
    struct entry *entry = arena_take(&cursors->entries, sizeof(*entry));

    *entry = (struct entry){.index = cursors->count++};
    return entry;
}

static void note_change(struct cursors *cursors, struct entry *entry)
{
    if (!entry->changed) {
        entry->changed = true;
        entry->next_changed = cursors->changed;
        cursors->changed = entry;
    }
}

static void set_aside(struct cursors *cursors, struct entry *entry)
{
    entry->used = false;
    entry->next_unused = cursors->unused;
    cursors->unused = entry;
}

static void load_slot(void *context, const struct shipped_slot *slot)
{
    struct cursors *cursors = context;
    struct entry *entry = append_entry(cursors);

    if (slot && !table_get(&cursors->by_session, TABLE_KEY(slot->session))) {
        entry->slot = *slot;
        entry->used = true;
        table_put(&cursors->by_session, TABLE_KEY(entry->slot.session), entry);
        return;
    }
    set_aside(cursors, entry);
    if (slot)
        note_change(cursors, entry);
}

static int lock(int file)
{
    int64_t deadline = clock_monotonic() + LOCK_PATIENCE;

    while (fcntl(file, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0) {
        if (errno != EAGAIN || clock_monotonic() > deadline)
            return -errno;
        clock_sleep(20 * MILLISECOND);
    }
    return 0;
}

static int open_file(struct cursors *cursors, const char *dir, const char *sink,
                     struct error *error)
{
    char path[PATH_MAX];

    if (files_path(path, "%s/export", dir) < 0 || files_make_folders(path, 0750) < 0 ||
        shipped_path(path, dir, sink) < 0 ||
        (cursors->file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0640)) < 0)
        return error_from_errno(error, "cannot open %s", path);
    int result = lock(cursors->file);

    if (result == -EAGAIN)
        return error_set(error, EBUSY, "another atrace-exporter is using %s", path);
    if (result == 0)
        result = shipped_for_each_slot(cursors->file, load_slot, cursors);
    if (result < 0)
        return error_set(error, -result, "cannot read %s: %s", path, strerror(-result));
    return 0;
}

int cursors_open(const char *dir, const char *sink, struct cursors **cursors, struct error *error)
{
    struct cursors *opened = memory_zeroed(1, sizeof(*opened));

    opened->file = -1;
    int result = open_file(opened, dir, sink, error);

    if (result < 0)
        cursors_free(opened);
    *cursors = result < 0 ? NULL : opened;
    return result;
}

void cursors_free(struct cursors *cursors)
{
    if (!cursors)
        return;
    files_close(&cursors->file);
    table_free(&cursors->by_session, NULL);
    arena_free(&cursors->entries);
    free(cursors);
}

static struct entry *find_or_add(struct cursors *cursors, const char *session)
{
    struct entry *entry = table_get(&cursors->by_session, text_of(session));

    if (!entry) {
        entry = cursors->unused ? cursors->unused : append_entry(cursors);
        cursors->unused = entry->next_unused;
        entry->slot = (struct shipped_slot){0};
        entry->used = true;
        memcpy(entry->slot.session, session, SESSION_ID_LENGTH);
        table_put(&cursors->by_session, TABLE_KEY(entry->slot.session), entry);
    }
    entry->seen = true;
    return entry;
}

const struct shipped_slot *cursors_get(struct cursors *cursors, const char *session)
{
    return &find_or_add(cursors, session)->slot;
}

void cursors_set(struct cursors *cursors, const char *session, uint64_t seq, uint64_t offset,
                 uint64_t flags)
{
    struct entry *entry = find_or_add(cursors, session);

    entry->slot.seq = seq;
    entry->slot.offset = offset;
    entry->slot.flags = flags;
    note_change(cursors, entry);
}

void cursors_remove(struct cursors *cursors, const char *session)
{
    struct entry *entry =
        table_remove(&cursors->by_session, (struct text){session, SESSION_ID_LENGTH});

    if (entry) {
        set_aside(cursors, entry);
        note_change(cursors, entry);
    }
}

void cursors_mark(struct cursors *cursors)
{
    struct entry *entry;

    TABLE_FOR_EACH (entry, &cursors->by_session)
        entry->seen = false;
}

void cursors_sweep(struct cursors *cursors, void (*gone)(void *context, const char *session),
                   void *context)
{
    struct entry *entry;

    /* The table must not change while it is walked, so the changes serve as the list. */
    TABLE_FOR_EACH (entry, &cursors->by_session) {
        if (!entry->seen)
            note_change(cursors, entry);
    }
    for (entry = cursors->changed; entry; entry = entry->next_changed) {
        char session[SESSION_ID_SIZE];

        if (entry->seen || !entry->used)
            continue;
        text_copy(session, sizeof(session), TABLE_KEY(entry->slot.session));
        gone(context, session);
        cursors_remove(cursors, session);
    }
}

bool cursors_have_changed(const struct cursors *cursors)
{
    return cursors->changed != NULL;
}

int cursors_save(struct cursors *cursors)
{
    int result = 0;

    for (struct entry **link = &cursors->changed, *entry; (entry = *link);) {
        struct shipped_slot slot = entry->used ? entry->slot : (struct shipped_slot){0};
        size_t offset = sizeof(struct shipped_figures) + entry->index * sizeof(slot);

        slot.check = entry->used ? shipped_slot_check(&slot) : 0;
        if (pwrite(cursors->file, &slot, sizeof(slot), (off_t)offset) == sizeof(slot)) {
            entry->changed = false;
            *link = entry->next_changed;
        } else {
            result = errno ? -errno : -EIO;
            link = &entry->next_changed;
        }
    }
    return result;
}

void cursors_sync(struct cursors *cursors)
{
    /* A cursor that is lost only makes for repeats. */
    (void)fdatasync(cursors->file);
}

void cursors_publish(struct cursors *cursors, const struct shipped_figures *figures)
{
    (void)!pwrite(cursors->file, figures, sizeof(*figures), 0);
}
