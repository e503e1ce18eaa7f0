#include "collector/daemon/canary.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "schemas/records.h"

#define DID(symbol, condition) ((condition) ? CANARY_BIT(CANARY_##symbol) : 0)

/* The child ends soon after, so nothing here is closed but to be seen closing. */

static uint64_t act_on_processes(void)
{
    char *const arguments[] = {"atraced", "--version", NULL};
    int status = -1;
    pid_t child = fork();

    if (child == 0) {
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
        execv("/proc/self/exe", arguments);
        _exit(1);
    }
    uint64_t done = DID(FORK, child > 0) | DID(EXIT, child > 0 && waitpid(child, &status, 0) > 0);

    return done | DID(EXEC, status == 0) |
           DID(EXEC_REFUSED, execv(".", arguments) < 0 && errno == EACCES);
}

static uint64_t act_on_files(void)
{
    struct sockaddr_un not_a_socket = {AF_UNIX, "link"};
    uint64_t done = DID(WRITE, creat("file", 0600) >= 0);

    done |= DID(RENAME, rename("file", ".env") == 0);
    done |= DID(READ, open(".env", O_RDONLY) >= 0);
    done |= DID(LINK, link(".env", "link") == 0);
    done |= DID(SYMLINK, symlink(".env", "symlink") == 0);
    done |= DID(CHMOD, chmod("link", 0400) == 0);
    done |= DID(CHOWN, chown("link", 0, (gid_t)-1) == 0);
    done |= DID(TRUNCATE, truncate("link", 0) == 0);
    done |= DID(UNIX_CONNECT, connect(socket(AF_UNIX, SOCK_STREAM, 0), (void *)&not_a_socket,
                                      sizeof(not_a_socket)) < 0 &&
                                  errno == ECONNREFUSED);
    done |= DID(MKDIR, mkdir("folder", 0700) == 0);
    done |= DID(RMDIR, rmdir("folder") == 0);
    unlink("symlink");
    unlink("link");
    return done | DID(UNLINK, unlink(".env") == 0);
}

/* Opens a file for writing through io_uring: one sensor sees the write, the other a gap. */
static uint64_t act_through_io_uring(void)
{
    struct io_uring_params layout = {0};
    int ring = (int)syscall(SYS_io_uring_setup, 1, &layout);
    char *queue = mmap(NULL, layout.sq_off.array + sizeof(uint32_t), PROT_READ | PROT_WRITE,
                       MAP_SHARED, ring, IORING_OFF_SQ_RING);
    struct io_uring_sqe *entry =
        mmap(NULL, sizeof(*entry), PROT_READ | PROT_WRITE, MAP_SHARED, ring, IORING_OFF_SQES);

    if (queue == MAP_FAILED || entry == MAP_FAILED || creat("ring", 0600) < 0)
        return 0;
    *entry = (struct io_uring_sqe){
        .opcode = IORING_OP_OPENAT,
        .fd = AT_FDCWD,
        .addr = (uintptr_t) "ring",
        .open_flags = O_WRONLY | O_TRUNC,
    };
    __atomic_store_n((uint32_t *)(queue + layout.sq_off.tail), 1, __ATOMIC_RELEASE);
    bool submitted = syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0) == 1;

    unlink("ring");
    return DID(IO_URING, submitted);
}

/* In a network of its own where it may have one; otherwise on the node's loopback. */
static void find_loopback(void)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};

    if (unshare(CLONE_NEWNET) == 0)
        ioctl(socket(AF_INET, SOCK_DGRAM, 0), SIOCSIFFLAGS, &loopback);
}

static uint64_t act_on_network(void)
{
    static const char query[] = "\0\1\1\0\0\1\0\0\0\0\0\0\4test\0\0\1\0\1";
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *generic = (void *)&address;
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    int caller = socket(AF_INET, SOCK_STREAM, 0);
    int receiver = socket(AF_INET, SOCK_DGRAM, 0);
    char byte;

    if (bind(listener, generic, size) < 0 || listen(listener, 1) < 0 ||
        getsockname(listener, generic, &size) < 0 || connect(caller, generic, size) < 0 ||
        accept(listener, NULL, NULL) < 0)
        return 0;
    /* A reset closes it at once. */
    setsockopt(caller, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    uint64_t done = DID(TCP_LISTEN, true) | DID(TCP_CONNECT, true) | DID(TCP_ACCEPT, true) |
                    DID(TCP_CLOSE, close(caller) == 0);

    if (bind(receiver, generic, size) < 0 ||
        sendto(socket(AF_INET, SOCK_DGRAM, 0), query, sizeof(query) - 1, 0, generic, size) < 0 ||
        recv(receiver, &byte, 1, 0) < 0)
        return done;
    return done | DID(UDP_BIND, true) | DID(UDP_SEND, true) | DID(PACKET, true) |
           DID(UDP_RECEIVE, true) | DID(UDP_CLOSE, close(receiver) == 0);
}

/* Each is made to fail, or to do nothing. These two errors may be a seccomp filter's. */
static bool reached_kernel(long result)
{
    return result >= 0 || (errno != EPERM && errno != ENOSYS);
}

static uint64_t act_on_boundaries(void)
{
    uint64_t done = DID(MOUNT, reached_kernel(mount("", "", "", 0, NULL)));

    done |= DID(UMOUNT, reached_kernel(umount("")));
    done |= DID(UNSHARE, reached_kernel(unshare(0)));
    done |= DID(SETNS, reached_kernel(setns(-1, 0)));
    done |= DID(PTRACE, reached_kernel(ptrace(PTRACE_SEIZE, 0, NULL, NULL)));
    done |= DID(BPF, reached_kernel(syscall(SYS_bpf, -1, NULL, 0)));
    done |= DID(MODULE_LOAD, reached_kernel(syscall(SYS_finit_module, -1, "", 0)));
    done |= DID(RAW_SOCKET, reached_kernel(socket(AF_INET, SOCK_RAW, -1)));
    return done | DID(SETUID, reached_kernel(syscall(SYS_setuid, -1)));
}

uint64_t canary_act(void)
{
    find_loopback();
    uint64_t done = act_on_processes();

    done |= act_on_files();
    done |= act_through_io_uring();
    done |= act_on_network();
    return done | act_on_boundaries();
}

static enum canary of_file(const struct file_record *record)
{
    switch (record->head.kind) {
    case EVENT_FILE_WRITE:
        return record->flags & FILE_TRUNCATED ? CANARY_IO_URING : CANARY_WRITE;
    case EVENT_FILE_DELETE:
        return record->flags & FILE_DIRECTORY ? CANARY_RMDIR : CANARY_UNLINK;
    case EVENT_FILE_LINK:
        return record->flags & FILE_SYMBOLIC ? CANARY_SYMLINK : CANARY_LINK;
    default:
        return record->flags & FILE_MODE    ? CANARY_CHMOD
               : record->flags & FILE_OWNER ? CANARY_CHOWN
                                            : CANARY_TRUNCATE;
    }
}

static enum canary of_flow(const struct flow_record *record)
{
    bool tcp = record->ends.protocol == IPPROTO_TCP;

    switch (record->head.kind) {
    case EVENT_NET_LISTEN:
        return tcp ? CANARY_TCP_LISTEN : CANARY_UDP_BIND;
    case EVENT_NET_ACCEPT:
        return tcp ? CANARY_TCP_ACCEPT : CANARY_UDP_RECEIVE;
    case EVENT_NET_CLOSE:
        return tcp ? CANARY_TCP_CLOSE : CANARY_UDP_CLOSE;
    default:
        return record->ends.protocol == PROTOCOL_UNIX ? CANARY_UNIX_CONNECT
               : tcp                                  ? CANARY_TCP_CONNECT
                                                      : CANARY_UDP_SEND;
    }
}

uint64_t canary_proved_by(struct text bytes)
{
    static const uint16_t kinds[CANARY_COUNT] = {
#define X(symbol, name, kind) EVENT_##kind,
        CANARIES(X)
#undef X
    };
    union {
        struct record_head head;
        struct file_record file;
        struct flow_record flow;
        struct boundary_record boundary;
    } record = {0};
    uint64_t bits = 0;

    memcpy(&record, bytes.data, text_head(bytes, sizeof(record)).length);
    for (int canary = 0; canary < CANARY_COUNT; canary++)
        bits |= kinds[canary] == record.head.kind ? CANARY_BIT(canary) : 0;
    switch (record.head.kind) {
    case EVENT_PROCESS_EXEC:
        return CANARY_BIT(record.head.error ? CANARY_EXEC_REFUSED : CANARY_EXEC);
    case EVENT_FILE_WRITE:
    case EVENT_FILE_DELETE:
    case EVENT_FILE_LINK:
    case EVENT_FILE_ATTR:
        return CANARY_BIT(of_file(&record.file));
    case EVENT_NET_CONNECT ... EVENT_NET_CLOSE:
        return CANARY_BIT(of_flow(&record.flow));
    case EVENT_BOUNDARY_CALL:
        return CANARY_BIT(CANARY_MOUNT + record.boundary.call % CALL_COUNT);
    default:
        return bits;
    }
}
