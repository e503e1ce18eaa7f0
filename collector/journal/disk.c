#include "collector/journal/disk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/base/files.h"

static int open_file(const char *path, int flags, mode_t mode)
{
    return open(path, flags | O_CLOEXEC, mode);
}

struct disk_calls disk = {open_file, pwrite, ftruncate, fsync, syncfs, mkdir, unlink};

int disk_write(int descriptor, struct text bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes.length;) {
        ssize_t written =
            disk.pwrite(descriptor, bytes.data + done, bytes.length - done, (off_t)(offset + done));

        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            return -errno;
    }
    return 0;
}

int disk_sync(const char *path)
{
    int descriptor = disk.open(path, O_RDONLY, 0);
    int result = descriptor < 0 || disk.fsync(descriptor) < 0 ? -errno : 0;

    files_close(&descriptor);
    return result;
}

void disk_to_parent(char *path)
{
    char *slash = strrchr(path, '/');

    if (slash)
        slash[slash == path] = '\0';
    else if (*path)
        text_copy(path, 2, TEXT("."));
}
