/* The file sink: a message a line, rotated by size. A FIFO or a device works too. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "collector/base/clock.h"
#include "collector/base/files.h"
#include "collector/base/rotation.h"
#include "exporters/sinks/sink.h"

#define ROTATION_RETRY (60 * SECOND)

enum {
    CHUNK_SIZE = 64 << 10,
    STREAM_PATIENCE_MS = 1000,
};

struct file_sink {
    struct sink sink;
    struct sink_host host;
    struct rotation rotation;
    int file;    /* -1 between a rotation and the next open */
    bool linked; /* reached through a symbolic link, so its name is not ours to rotate */
    bool regular;
    uint64_t size;
    bool unsynced;
    int64_t rotation_due;  /* after a failure, no earlier than this */
    size_t stream_written; /* of the parcel that a stream's reader has taken only in part */
    struct buffer encoded;
};

static int perform(struct file_sink *self, enum rotation_step step)
{
    static pthread_mutex_t rotator_lock = PTHREAD_MUTEX_INITIALIZER;
    int result = rotation_perform(&self->rotation, step);

    if ((result != -EACCES && result != -EPERM) || self->host.rotator < 0)
        return result;
    pthread_mutex_lock(&rotator_lock);
    result = rotation_request(self->host.rotator, self->host.number, step);
    pthread_mutex_unlock(&rotator_lock);
    return result;
}

static int describe_failure(const struct file_sink *self, int failure, const char *action,
                            struct error *error)
{
    return error_set(error, -failure, "cannot %s %s: %s", action, self->sink.config->path,
                     failure == -ELOOP    ? "it is a symbolic link that another user could change"
                     : failure == -EMLINK ? "it has a second name, a hard link"
                                          : strerror(-failure));
}

/* A kill can leave half a line. Its event was not confirmed, so it will be written again. */
static int end_with_whole_line(struct file_sink *self)
{
    char chunk[4096];
    const char *newline = NULL;
    uint64_t start = self->size;

    while (start && !newline) {
        size_t length = start < sizeof(chunk) ? start : sizeof(chunk);

        start -= length;
        if (pread(self->file, chunk, length, (off_t)start) != (ssize_t)length)
            return -EIO;
        newline = memrchr(chunk, '\n', length);
    }
    start += newline ? (size_t)(newline - chunk) + 1 : 0;
    if (start == self->size)
        return 0;
    /* Anything but the beginning of a message of ours is someone else's text, and stays. */
    bool ours = pread(self->file, chunk, 1, (off_t)start) == 1 &&
                chunk[0] == (self->sink.config->format == FORMAT_JOURNAL ? 'Q' : '{');

    self->size = ours ? start : self->size + 1;
    if (!ours)
        return files_write_all(self->file, TEXT("\n"));
    return ftruncate(self->file, (off_t)start) < 0 ? -errno : 0;
}

static int open_current(struct file_sink *self)
{
    int file = perform(self, ROTATION_OPEN_CURRENT);

    self->file = file < 0 ? -1 : file;
    return file < 0 ? file : 0;
}

static int compress_into(int from, int to)
{
    char *chunk = memory_resize(NULL, CHUNK_SIZE, 1);
    gzFile packed = gzdopen(dup(to), "wb1");
    ssize_t got = -1;

    errno = 0;
    while (packed && (got = read(from, chunk, CHUNK_SIZE)) > 0 &&
           gzwrite(packed, chunk, (unsigned)got) == got)
        continue;
    bool whole = packed && gzclose(packed) == Z_OK && got == 0 && fsync(to) == 0;
    int result = whole ? 0 : errno ? -errno : -EIO;

    /* Above all on a full disk, half a copy must not stay. */
    if (!whole)
        (void)!ftruncate(to, 0);
    free(chunk);
    return result;
}

/* If this fails, the file stays as it is, and is rotated on like the others. */
static void compress_shifted(struct file_sink *self)
{
    int from = self->sink.config->gzip ? perform(self, ROTATION_OPEN_SHIFTED) : -1;

    if (from < 0)
        return;
    int to = perform(self, ROTATION_OPEN_DRAFT);
    int result = to < 0 ? to : compress_into(from, to);

    if (result == 0)
        result = perform(self, ROTATION_COMMIT_DRAFT);
    if (result < 0)
        log_line("sink %s: cannot compress %s.1: %s", self->sink.config->name,
                 self->sink.config->path, strerror(-result));
    files_close(&from);
    files_close(&to);
}

static int file_sync(struct sink *sink, struct error *error)
{
    struct file_sink *self = (struct file_sink *)sink;

    if (self->unsynced && fdatasync(self->file) < 0)
        return describe_failure(self, -errno, "sync", error);
    self->unsynced = false;
    return 0;
}

static int file_connect(struct sink *sink, struct error *error)
{
    struct file_sink *self = (struct file_sink *)sink;
    int result = self->file < 0 ? open_current(self) : 0;
    struct stat status;

    if (result < 0 || fstat(self->file, &status) < 0)
        return describe_failure(self, result < 0 ? result : -errno, "open", error);
    self->regular = S_ISREG(status.st_mode);
    self->size = self->regular ? (uint64_t)status.st_size : 0;
    result = end_with_whole_line(self);
    if (result < 0)
        return describe_failure(self, result, "write to", error);
    /* A rotation is finished here, so one that a kill cut short is finished too. */
    if (self->regular && !self->linked && self->size == 0)
        compress_shifted(self);
    return 0;
}

static int reopen(struct file_sink *self, struct error *error)
{
    self->unsynced = false;
    files_close(&self->file);
    return file_connect(&self->sink, error);
}

/* Events matter more than the size of their file: where it cannot be rotated, it grows. */
static int rotate(struct file_sink *self, struct error *error)
{
    int result = file_sync(&self->sink, error);

    if (result < 0)
        return result;
    result = perform(self, ROTATION_SHIFT);
    if (result == 0)
        return reopen(self, error);
    log_line("sink %s: cannot rotate %s, so it goes on growing: %s", self->sink.config->name,
             self->sink.config->path, strerror(-result));
    self->rotation_due = clock_monotonic() + ROTATION_RETRY;
    return 0;
}

/* The leading lines that belong in the current file. An empty file takes at least one. */
static struct text lines_that_fit(const struct file_sink *self, struct text lines)
{
    uint64_t limit = self->sink.config->rotate_size;
    uint64_t room = limit > self->size ? limit - self->size : 0;

    if (lines.length <= room || self->linked || clock_monotonic() < self->rotation_due)
        return lines;
    const char *last = memrchr(lines.data, '\n', room);

    if (!last && self->size == 0)
        last = memchr(lines.data, '\n', lines.length);
    return text_head(lines, last ? (size_t)(last - lines.data) + 1 : 0);
}

static int write_regular(struct file_sink *self, struct text lines, struct error *error)
{
    struct stat status;
    int result = 0;

    /* Another program may have emptied or removed it. */
    if (fstat(self->file, &status) == 0) {
        self->size = (uint64_t)status.st_size;
        if (status.st_nlink == 0 && !self->linked)
            result = reopen(self, error);
    }
    while (lines.length && result == 0) {
        struct text fitting = lines_that_fit(self, lines);

        if (!fitting.length) {
            result = rotate(self, error);
        } else if ((result = files_write_all(self->file, fitting)) < 0) {
            (void)!ftruncate(self->file, (off_t)self->size);
            return describe_failure(self, result, "write to", error);
        } else {
            self->unsynced = true;
            self->size += fitting.length;
            lines = text_skip(lines, fitting.length);
        }
    }
    return result;
}

/* What a stream has taken cannot be taken back, so the next attempt goes on from there. */
static int write_stream(struct file_sink *self, struct text lines, struct error *error)
{
    while (self->stream_written < lines.length) {
        struct text rest = text_skip(lines, self->stream_written);
        ssize_t written = write(self->file, rest.data, rest.length);

        if (written >= 0)
            self->stream_written += (size_t)written;
        else if (errno != EAGAIN)
            return describe_failure(self, -errno, "write to", error);
        else if (poll(&(struct pollfd){self->file, POLLOUT, 0}, 1, STREAM_PATIENCE_MS) == 0)
            return error_set(error, ETIMEDOUT, "nothing is reading from %s",
                             self->sink.config->path);
    }
    self->stream_written = 0;
    return 0;
}

/* Signed blocks are binary, so their lines are in base64. */
static struct text lines_of(struct file_sink *self, const struct parcel *parcel)
{
    struct text rest = parcel->bytes;

    if (self->sink.config->format != FORMAT_JOURNAL)
        return rest;
    self->encoded.length = 0;
    for (size_t i = 0; i < parcel->count; i++) {
        buffer_add_base64(&self->encoded, text_head(rest, parcel->lengths[i]));
        buffer_add_char(&self->encoded, '\n');
        rest = text_skip(rest, parcel->lengths[i] + 1);
    }
    return buffer_text(&self->encoded);
}

static int file_send(struct sink *sink, struct parcel *parcel, struct error *error)
{
    struct file_sink *self = (struct file_sink *)sink;
    int result =
        (self->regular ? write_regular : write_stream)(self, lines_of(self, parcel), error);

    if (result == 0)
        parcel->unconfirmed = 0;
    return result;
}

static void file_free(struct sink *sink)
{
    struct file_sink *self = (struct file_sink *)sink;

    files_close(&self->file);
    files_close(&self->rotation.folder);
    buffer_free(&self->encoded);
    free(self);
}

static const struct sink_methods methods = {
    .connect = file_connect,
    .send = file_send,
    .sync = file_sync,
    .free = file_free,
};

static int locate(struct file_sink *self)
{
    const char *path = self->sink.config->path;
    int result = rotation_locate(&self->rotation, path);
    char folder[PATH_MAX];

    if (result != -ENOENT)
        return result;
    text_copy(folder, sizeof(folder), (struct text){path, (size_t)(self->rotation.name - path)});
    result = files_make_folders(folder, 0750);
    return result < 0 ? result : rotation_locate(&self->rotation, path);
}

/* Such as /dev/stdout. Root must not follow a link that another user could have put there. */
static int open_through_link(struct file_sink *self)
{
    struct stat folder;

    if (fstat(self->rotation.folder, &folder) < 0 || folder.st_uid != geteuid() ||
        (folder.st_mode & (S_IWGRP | S_IWOTH)))
        return -ELOOP;
    self->linked = true;
    self->file = openat(self->rotation.folder, self->rotation.name,
                        O_RDWR | O_APPEND | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return self->file < 0 ? -errno : 0;
}

/* The rotator stays out of a folder such as /tmp, where only a file's owner may rotate it. */
static void take_over_if_shared(const struct file_sink *self)
{
    struct stat folder, file;

    if (fstat(self->rotation.folder, &folder) == 0 && (folder.st_mode & S_IWOTH) &&
        fstat(self->file, &file) == 0 && S_ISREG(file.st_mode) && !self->linked)
        (void)!fchown(self->file, self->host.uid, (gid_t)-1);
}

int file_sink_open(const struct sink_config *config, const struct sink_host *host,
                   struct sink **sink, struct error *error)
{
    struct file_sink *self = memory_zeroed(1, sizeof(*self));

    self->sink = (struct sink){&methods, config, -1, SIZE_MAX};
    self->host = *host;
    self->rotation = (struct rotation){.folder = -1, .keep = config->keep};
    self->file = -1;
    int result = locate(self);

    if (result == 0)
        result = open_current(self);
    if (result == -ELOOP)
        result = open_through_link(self);
    if (result < 0) {
        describe_failure(self, result, "open", error);
        file_free(&self->sink);
        return result;
    }
    take_over_if_shared(self);
    *sink = &self->sink;
    return 0;
}
