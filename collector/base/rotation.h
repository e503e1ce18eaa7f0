/*
 * The steps of rotating a file NAME through NAME.1, NAME.2 and so on, with or without .gz.
 *
 * They need write access to the folder. A process that lacks it asks one that has it, through a
 * socket: a request names a file by its number and a step, so it can reach no other path.
 */
#pragma once

#include <stdint.h>

enum rotation_step {
    ROTATION_OPEN_CURRENT, /* NAME, for appending; made if need be */
    ROTATION_SHIFT,        /* NAME becomes NAME.1, and the oldest goes */
    ROTATION_OPEN_SHIFTED, /* NAME.1, for reading */
    ROTATION_OPEN_DRAFT,   /* an empty, hidden file, for writing */
    ROTATION_COMMIT_DRAFT, /* the draft becomes NAME.1.gz, and NAME.1 goes */
};

struct rotation {
    int folder;
    const char *name; /* borrowed */
    unsigned keep;
};

/* Opens the folder of `path`, and borrows its last component. 0 or a negative errno. */
int rotation_locate(struct rotation *rotation, const char *path);

/* A descriptor if the step opens one, else 0; or a negative errno. Follows no link. */
int rotation_perform(const struct rotation *rotation, enum rotation_step step);

/* As rotation_perform, done by the process at the other end of a SOCK_SEQPACKET socket. */
int rotation_request(int socket, uint32_t file, enum rotation_step step);

/* Waits for one request, and answers it. Negative once the peer is gone. */
int rotation_answer(int socket, int (*perform)(void *context, uint32_t file, enum rotation_step),
                    void *context);
