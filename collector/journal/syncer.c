#include "collector/journal/syncer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/queue.h>

#include "collector/base/clock.h"
#include "collector/base/files.h"
#include "collector/base/memory.h"
#include "collector/base/worker.h"
#include "collector/journal/disk.h"

/* With the 250 ms that a block may wait to be written, and the sync itself, that is within 5 s. */
#define SYNC_DELAY (4 * SECOND)

enum {
    QUEUE_LIMIT = 4096
};

struct synced_file {
    atomic_uint references;
    _Atomic uint64_t durable;
    bool doubtful; /* a sync failed, and a later one cannot vouch for what that one dropped */

    /* Under the worker's lock. */
    TAILQ_ENTRY(synced_file) link;
    bool queued;
    int64_t due;
    uint64_t size;
    unsigned new_names;

    char path[];
};

struct syncer {
    struct worker worker;
    TAILQ_HEAD(file_queue, synced_file) queue; /* by `due` */
    size_t queued;
    char overflow[PATH_MAX]; /* the folder of a file that did not fit in the queue, or empty */
};

struct synced_file *synced_file_new(const char *path)
{
    struct synced_file *file = memory_zeroed(1, sizeof(*file) + strlen(path) + 1);

    file->references = 1;
    memcpy(file->path, path, strlen(path) + 1);
    return file;
}

const char *synced_file_path(const struct synced_file *file)
{
    return file->path;
}

uint64_t synced_file_durable(const struct synced_file *file)
{
    return file->durable;
}

void synced_file_release(struct synced_file *file)
{
    if (--file->references == 0)
        free(file);
}

static void sync_file(struct synced_file *file, uint64_t size, unsigned new_names)
{
    char folder[PATH_MAX];
    int result = disk_sync(file->path);

    text_copy(folder, sizeof(folder), text_of(file->path));
    for (unsigned i = 0; i < new_names && result == 0; i++) {
        disk_to_parent(folder);
        result = disk_sync(folder);
    }
    if (result < 0 && result != -ENOENT && !file->doubtful)
        log_line("cannot sync %s: %s; a power cut may lose part of it", file->path,
                 strerror(-result));
    file->doubtful |= result < 0;
    if (!file->doubtful)
        file->durable = size;
}

/* This and the next are called with the lock held, and drop it while they wait for the disk. */
static void sync_first(struct syncer *syncer)
{
    struct synced_file *file = TAILQ_FIRST(&syncer->queue);
    uint64_t size = file->size;
    unsigned new_names = file->new_names;

    TAILQ_REMOVE(&syncer->queue, file, link);
    syncer->queued--;
    file->queued = false;
    file->new_names = 0;
    worker_unlock(&syncer->worker);
    sync_file(file, size, new_names);
    synced_file_release(file);
    worker_lock(&syncer->worker);
}

static void sync_file_system(struct syncer *syncer)
{
    char folder[PATH_MAX];

    memcpy(folder, syncer->overflow, sizeof(folder));
    syncer->overflow[0] = '\0';
    while (!TAILQ_EMPTY(&syncer->queue)) {
        struct synced_file *file = TAILQ_FIRST(&syncer->queue);

        TAILQ_REMOVE(&syncer->queue, file, link);
        file->queued = false;
        synced_file_release(file);
    }
    syncer->queued = 0;
    worker_unlock(&syncer->worker);
    int descriptor = disk.open(folder, O_RDONLY, 0);

    if (descriptor < 0 || disk.syncfs(descriptor) < 0)
        log_line("cannot sync the file system of %s: %s", folder, strerror(errno));
    files_close(&descriptor);
    worker_lock(&syncer->worker);
}

static void *run(void *context)
{
    struct syncer *syncer = context;

    worker_lock(&syncer->worker);
    for (;;) {
        const struct synced_file *first = TAILQ_FIRST(&syncer->queue);

        if (syncer->overflow[0])
            sync_file_system(syncer);
        else if (first && (syncer->worker.stopping || first->due <= clock_monotonic()))
            sync_first(syncer);
        else if (syncer->worker.stopping)
            break;
        else
            worker_wait(&syncer->worker, first ? first->due : WORKER_NEVER);
    }
    worker_unlock(&syncer->worker);
    return NULL;
}

/* Behind whatever is due already, so that a stream of urgent files starves nobody. */
static void insert_by_time(struct syncer *syncer, struct synced_file *file)
{
    struct synced_file *before = TAILQ_LAST(&syncer->queue, file_queue);

    while (before && before->due > file->due)
        before = TAILQ_PREV(before, file_queue, link);
    if (before) {
        TAILQ_INSERT_AFTER(&syncer->queue, before, file, link);
    } else {
        TAILQ_INSERT_HEAD(&syncer->queue, file, link);
        worker_wake(&syncer->worker);
    }
}

void syncer_request(struct syncer *syncer, struct synced_file *file, uint64_t size,
                    unsigned new_names, bool urgent)
{
    int64_t due = clock_monotonic() + (urgent ? 0 : SYNC_DELAY);

    worker_lock(&syncer->worker);
    file->size = size;
    if (new_names > file->new_names)
        file->new_names = new_names;
    if (!file->queued && syncer->queued == QUEUE_LIMIT) {
        text_copy(syncer->overflow, sizeof(syncer->overflow), text_of(file->path));
        disk_to_parent(syncer->overflow);
        worker_wake(&syncer->worker);
    } else if (!file->queued || due < file->due) {
        if (file->queued) {
            TAILQ_REMOVE(&syncer->queue, file, link);
        } else {
            file->references++;
            syncer->queued++;
        }
        file->queued = true;
        file->due = due;
        insert_by_time(syncer, file);
    }
    worker_unlock(&syncer->worker);
}

int syncer_start(struct syncer **syncer, struct error *error)
{
    struct syncer *started = memory_zeroed(1, sizeof(*started));

    TAILQ_INIT(&started->queue);
    int result = worker_start(&started->worker, "sync", run, started, error);

    if (result < 0)
        free(started);
    *syncer = result < 0 ? NULL : started;
    return result;
}

void syncer_stop(struct syncer *syncer)
{
    if (syncer)
        worker_stop(&syncer->worker);
    free(syncer);
}
