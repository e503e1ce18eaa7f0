/*
 * The seam through which session files are changed, so that a test can fail the Nth call or lose
 * what was not synced. Each call behaves as the system call of that name, on any thread.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "collector/base/text.h"

struct disk_calls {
    int (*open)(const char *path, int flags, mode_t mode);
    ssize_t (*pwrite)(int descriptor, const void *bytes, size_t length, off_t offset);
    int (*ftruncate)(int descriptor, off_t length);
    int (*fsync)(int descriptor);
    int (*syncfs)(int descriptor);
    int (*mkdir)(const char *path, mode_t mode);
    int (*unlink)(const char *path);
};

/* Only tests change it, and only while no sealer exists. */
extern struct disk_calls disk;

/* Both return 0 or a negative errno. */
int disk_write(int descriptor, struct text bytes, uint64_t offset);
int disk_sync(const char *path);

/* Cuts the last component off `path`, in place. */
void disk_to_parent(char *path);
