/* Makes many cgroups, named PREFIX0, PREFIX1 and so on, as fast as an orchestrator could. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/programs/workload.h"

static const char *numbered(const char *prefix, long index)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s%ld", prefix, index);
    return path;
}

/* Makes the cgroup, and forks straight into it. */
static pid_t fork_into(const char *path)
{
    CHECK(mkdir(path, 0755));
    int cgroup = CHECK(open(path, O_PATH | O_CLOEXEC));
    struct clone_args request = {
        .flags = CLONE_INTO_CGROUP, .exit_signal = SIGCHLD, .cgroup = (__u64)cgroup};
    pid_t child = (pid_t)CHECK(syscall(SYS_clone3, &request, sizeof(request)));

    close(cgroup);
    return child;
}

/* A cgroup can stay busy for a moment after its last process was reaped. */
static void remove_cgroup(const char *path)
{
    for (int tries = 0; rmdir(path) < 0; tries++) {
        if (errno != EBUSY || tries == 10000)
            err(1, "rmdir %s", path);
        usleep(1000);
    }
}

static void wait_for_end_of_input(void)
{
    char byte;

    while (CHECK(read(STDIN_FILENO, &byte, 1)) > 0)
        continue;
}

/* Each runs `tangle touch FILE_PREFIX<n>`, and is gone before the next is made. */
static void row(char **arguments)
{
    for (long i = 0, count = number(arguments[1]); i < count; i++) {
        pid_t child = fork_into(numbered(arguments[0], i));

        if (child == 0)
            CHECK(execl(arguments[2], arguments[2], "touch", numbered(arguments[3], i), NULL));
        reap(child);
        remove_cgroup(numbered(arguments[0], i));
    }
}

/* Each holds one process, until standard input ends. Says "ready" when all are there. */
static void crowd(char **arguments)
{
    long count = number(arguments[1]);

    for (long i = 0; i < count; i++) {
        if (fork_into(numbered(arguments[0], i)) == 0) {
            wait_for_end_of_input();
            _exit(0);
        }
    }
    CHECK(dprintf(STDOUT_FILENO, "ready\n"));
    for (long i = 0; i < count; i++)
        reap(-1);
    for (long i = 0; i < count; i++)
        remove_cgroup(numbered(arguments[0], i));
}

int main(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"row", "PREFIX COUNT TANGLE FILE_PREFIX", 4, row},
        {"crowd", "PREFIX COUNT", 2, crowd},
        {0},
    };

    return run_verb(verbs, argc, argv);
}
