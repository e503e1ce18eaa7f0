/* Workloads that try to confuse a recorder about who did what, and in which order. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <spawn.h>
#include <unistd.h>

#include "tests/programs/workload.h"

#define SELF "/proc/self/exe"

static void touch(const char *path)
{
    close(CHECK(open(path, O_WRONLY | O_CREAT, 0644)));
}

static void touch_verb(char **arguments)
{
    touch(arguments[0]);
}

static void run_and_wait(char **argv)
{
    pid_t child;

    if (posix_spawn(&child, argv[0], NULL, NULL, argv, environ) != 0)
        errx(1, "cannot run %s", argv[0]);
    reap(child);
}

static pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, body, argument) != 0)
        errx(1, "cannot start a thread");
    return thread;
}

static void *do_nothing(void *argument)
{
    return argument;
}

static void *spawn_from_thread(void *program)
{
    run_and_wait((char *[]){program, "posix_spawn", NULL});
    return NULL;
}

static void run_by_vfork(char *program)
{
    char *argv[] = {program, "vfork", NULL};
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)

    if (child == 0) {
        execv(argv[0], argv);
        _exit(127);
    }
    reap(CHECK(child));
}

/* Half of the children come from vfork, and half from posix_spawn on a second thread. */
static void threads(char **arguments)
{
    for (long i = 0, count = number(arguments[0]); i < count; i++)
        pthread_join(start_thread(do_nothing, NULL), NULL);
    for (long i = 0, count = number(arguments[1]); i < count; i += 2) {
        run_by_vfork(arguments[2]);
        pthread_join(start_thread(spawn_from_thread, arguments[2]), NULL);
    }
}

static pthread_t main_thread;

static void *outlive_main_thread(void *arguments)
{
    pthread_join(main_thread, NULL);
    touch(((char **)arguments)[0]);
    exit((int)number(((char **)arguments)[1]));
}

static void leader_leaves(char **arguments)
{
    main_thread = pthread_self();
    start_thread(outlive_main_thread, arguments);
    pthread_exit(NULL);
}

static void *exec_from_thread(void *argv)
{
    execv(((char **)argv)[0], argv);
    err(1, "execv");
}

static void thread_execs(char **arguments)
{
    pthread_join(start_thread(exec_from_thread, arguments), NULL);
}

static void numbered(char **arguments)
{
    for (long i = 0, count = number(arguments[1]); i < count; i++) {
        char path[PATH_MAX];

        snprintf(path, sizeof(path), "%s/%ld", arguments[0], i);
        run_and_wait((char *[]){SELF, "touch", path, NULL});
    }
}

static void burst(char **arguments)
{
    long count = number(arguments[1]);
    int gate[2];

    CHECK(pipe(gate));
    for (long i = 0; i < count; i++) {
        char label[32];

        if (CHECK(fork()) > 0)
            continue;
        close(gate[1]);
        CHECK(read(gate[0], label, 1));
        snprintf(label, sizeof(label), "%ld", i);
        CHECK(execl(arguments[0], arguments[0], label, NULL));
    }
    close(gate[1]);
    while (count-- > 0)
        reap(-1);
}

static void move_to_next_cpu(const cpu_set_t *allowed)
{
    int cpu = sched_getcpu();
    cpu_set_t only;

    do
        cpu = (cpu + 1) % CPU_SETSIZE;
    while (!CPU_ISSET(cpu, allowed));
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    CHECK(sched_setaffinity(0, sizeof(only), &only));
}

static void hop(char **arguments)
{
    cpu_set_t allowed;

    CHECK(sched_getaffinity(0, sizeof(allowed), &allowed));
    for (long i = 0, count = number(arguments[1]); i < count; i++) {
        char old_name[PATH_MAX], new_name[PATH_MAX];

        snprintf(old_name, sizeof(old_name), "%s/a%ld", arguments[0], i);
        snprintf(new_name, sizeof(new_name), "%s/b%ld", arguments[0], i);
        touch(old_name);
        move_to_next_cpu(&allowed);
        CHECK(rename(old_name, new_name));
        move_to_next_cpu(&allowed);
        CHECK(unlink(new_name));
        move_to_next_cpu(&allowed);
    }
}

static void fill(char *out, size_t length, const char *tag)
{
    for (size_t i = 0, tag_length = strlen(tag); i < length; i++)
        out[i] = tag[i % tag_length];
    out[length] = '\0';
}

/* Asks the name server on loopback for LABEL.test, and waits for the reply. */
static void ask(const char *label)
{
    struct sockaddr_in server = {AF_INET, htons(53), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    char message[512] = {[2] = 1, [5] = 1};
    int length = 12 + sprintf(message + 12, "%c%s\4test", (char)strlen(label), label) + 1;
    int client = CHECK(socket(AF_INET, SOCK_DGRAM, 0));

    message[length + 1] = message[length + 3] = 1;
    CHECK(connect(client, (struct sockaddr *)&server, sizeof(server)));
    CHECK(send(client, message, (size_t)length + 4, 0));
    CHECK(recv(client, message, sizeof(message), 0));
    close(client);
}

/* Every text that a worker gives the kernel is its own tag, repeated. */
static void work(const char *folder, long worker, long rounds)
{
    char tag[32], name[201], label[61], filler[6001], path[PATH_MAX], moved[PATH_MAX];

    snprintf(tag, sizeof(tag), "w%03ld", worker);
    fill(name, sizeof(name) - 1, tag);
    fill(label, sizeof(label) - 1, tag);
    fill(filler, sizeof(filler) - 1, tag);
    snprintf(path, sizeof(path), "%s/%s/%s", folder, name, name);
    snprintf(moved, sizeof(moved), "%s/%s/%s", folder, name, label);
    while (rounds-- > 0) {
        run_and_wait((char *[]){SELF, "touch", path, filler, NULL});
        CHECK(rename(path, moved));
        ask(label);
        CHECK(unlink(moved));
    }
}

static void workers(char **arguments)
{
    long count = number(arguments[1]);
    cpu_set_t allowed;

    CHECK(sched_getaffinity(0, sizeof(allowed), &allowed));
    move_to_next_cpu(&allowed);
    for (long i = 0; i < count; i++) {
        if (CHECK(fork()) == 0) {
            work(arguments[0], i, number(arguments[2]));
            _exit(0);
        }
    }
    while (count-- > 0)
        reap(-1);
}

int main(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"touch", "PATH", 1, touch_verb},
        {"threads", "THREADS CHILDREN PROGRAM", 3, threads},
        {"leader-leaves", "PATH STATUS", 2, leader_leaves},
        {"thread-execs", "PROGRAM [ARGUMENT...]", 1, thread_execs},
        {"numbered", "FOLDER COUNT", 2, numbered},
        {"burst", "PROGRAM COUNT", 2, burst},
        {"hop", "FOLDER COUNT", 2, hop},
        {"workers", "FOLDER WORKERS ROUNDS", 3, workers},
        {0},
    };

    return run_verb(verbs, argc, argv);
}
