#include "collector/daemon/rotator.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "collector/base/rotation.h"

struct rotator {
    int socket;
    size_t count;
    struct rotated_file {
        char *path; /* NULL for a sink that is no file */
        unsigned keep;
    } files[];
};

static int perform(void *context, uint32_t file, enum rotation_step step)
{
    const struct rotator *rotator = context;

    if (file >= rotator->count || !rotator->files[file].path)
        return -EINVAL;
    struct rotation rotation = {.keep = rotator->files[file].keep};
    struct stat folder;
    int result = rotation_locate(&rotation, rotator->files[file].path);

    if (result < 0)
        return result;
    /* Whoever may write to the folder could have put anything under those names. */
    if (fstat(rotation.folder, &folder) < 0 || (folder.st_mode & S_IWOTH))
        result = -EACCES;
    else
        result = rotation_perform(&rotation, step);
    close(rotation.folder);
    return result;
}

static void rotator_free(struct rotator *rotator)
{
    for (size_t i = 0; i < rotator->count; i++)
        free(rotator->files[i].path);
    close(rotator->socket);
    free(rotator);
}

static void *serve(void *context)
{
    struct rotator *rotator = context;

    while (rotation_answer(rotator->socket, perform, rotator) == 0)
        continue;
    rotator_free(rotator);
    return NULL;
}

int rotator_start(const struct config *config)
{
    int ends[2];
    pthread_t thread;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    struct rotator *rotator =
        memory_zeroed(1, sizeof(*rotator) + config->sink_count * sizeof(*rotator->files));

    rotator->socket = ends[0];
    rotator->count = config->sink_count;
    for (size_t i = 0; i < config->sink_count; i++) {
        if (config->sinks[i].type == SINK_FILE)
            rotator->files[i] = (struct rotated_file){memory_string(text_of(config->sinks[i].path)),
                                                      config->sinks[i].keep};
    }
    int code = pthread_create(&thread, NULL, serve, rotator);

    if (code) {
        rotator_free(rotator);
        close(ends[1]);
        return -code;
    }
    pthread_detach(thread);
    return ends[1];
}
