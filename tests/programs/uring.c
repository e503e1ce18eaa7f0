/* Does its work through io_uring alone. MODE is inline, async or sqpoll. */
#include <arpa/inet.h>
#include <liburing.h>
#include <unistd.h>

#include "tests/programs/workload.h"

static struct io_uring ring;
static unsigned submission_flags;

static void set_up(const char *mode)
{
    errno = -io_uring_queue_init(4, &ring, strcmp(mode, "sqpoll") == 0 ? IORING_SETUP_SQPOLL : 0);
    if (errno)
        err(1, "io_uring_queue_init");
    submission_flags = strcmp(mode, "async") == 0 ? IOSQE_ASYNC : 0;
}

static int complete(struct io_uring_sqe *submission, const char *what)
{
    struct io_uring_cqe *completion;

    submission->flags |= submission_flags;
    if (io_uring_submit(&ring) < 0 || io_uring_wait_cqe(&ring, &completion) < 0)
        errx(1, "cannot submit %s", what);
    int result = completion->res;

    io_uring_cqe_seen(&ring, completion);
    errno = -result;
    return (int)checked(result, what);
}

#define PERFORM(operation, ...)                                    \
    ({                                                             \
        struct io_uring_sqe *submission = io_uring_get_sqe(&ring); \
        io_uring_prep_##operation(submission, __VA_ARGS__);        \
        complete(submission, #operation);                          \
    })

static void files(char **arguments)
{
    set_up(arguments[0]);
    int folder = CHECK(open(arguments[1], O_PATH));
    int file = PERFORM(openat, folder, "written", O_WRONLY | O_CREAT, 0644);

    PERFORM(write, file, "x", 1, 0);
    PERFORM(close, file);
    PERFORM(mkdirat, folder, "made", 0755);
    PERFORM(renameat, folder, "written", folder, "renamed", 0);
    PERFORM(linkat, folder, "renamed", folder, "linked", 0);
    PERFORM(unlinkat, folder, "renamed", 0);
}

static void talk(char **arguments)
{
    struct sockaddr_in server = {AF_INET, htons((uint16_t)number(arguments[1])),
                                 .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    set_up(arguments[0]);
    int client = PERFORM(socket, AF_INET, SOCK_STREAM, 0, 0);

    PERFORM(connect, client, (struct sockaddr *)&server, sizeof(server));
    PERFORM(send, client, "hello", 5, 0);
    PERFORM(close, client);
}

int main(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"files", "MODE FOLDER", 2, files},
        {"talk", "MODE PORT", 2, talk},
        {0},
    };

    return run_verb(verbs, argc, argv);
}
