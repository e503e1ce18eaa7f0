/*
 * Makes the system calls that a test sends it, and no others that atrace records; the other end is
 * tests/e2e/harness/puppet.py. The 32-bit build has no C library, so it needs no 32-bit packages.
 */
#include <stdint.h>

enum {
    REQUESTS = 0,
    REPLIES = 1,
    MEMORY_SIZE = 4 << 20
};

/* `length` bytes follow, for the start of `memory`; the reply is the result and those bytes. */
struct request {
    int64_t number;
    int64_t arguments[6];
    int64_t length;
};

static char memory[MEMORY_SIZE];

#ifdef __i386__
enum {
    SYS_exit = 1,
    SYS_fork = 2,
    SYS_read = 3,
    SYS_write = 4,
    SYS_wait4 = 114
};

long system_call(long number, long a, long b, long c, long d, long e, long f);
__asm__(".text\n"
        ".globl _start\n_start: call main\n"
        "system_call: push %ebp; push %edi; push %esi; push %ebx\n"
        "mov 20(%esp), %eax; mov 24(%esp), %ebx; mov 28(%esp), %ecx; mov 32(%esp), %edx\n"
        "mov 36(%esp), %esi; mov 40(%esp), %edi; mov 44(%esp), %ebp\n"
        "int $0x80\n"
        "pop %ebx; pop %esi; pop %edi; pop %ebp; ret\n");
#else
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

static long system_call(long number, long a, long b, long c, long d, long e, long f)
{
    long result = syscall(number, a, b, c, d, e, f);

    return result == -1 ? -errno : result;
}
#endif

/* The test closes the pipe when it is done, which ends the puppet. */
static void transfer(long number, long descriptor, void *start, long length)
{
    for (long done = 0; done < length;) {
        long step = system_call(number, descriptor, (long)start + done, length - done, 0, 0, 0);

        if (step <= 0)
            system_call(SYS_exit, 0, 0, 0, 0, 0, 0);
        done += step;
    }
}

static void reply(int64_t result, long length)
{
    transfer(SYS_write, REPLIES, &result, sizeof(result));
    transfer(SYS_write, REPLIES, memory, length);
}

int main(void)
{
    reply((int64_t)(uintptr_t)memory, 0);
    for (;;) {
        static struct request request;
        const int64_t *given = request.arguments;

        transfer(SYS_read, REQUESTS, &request, sizeof(request));
        if (request.length > MEMORY_SIZE)
            system_call(SYS_exit, 2, 0, 0, 0, 0, 0);
        transfer(SYS_read, REQUESTS, memory, (long)request.length);
        long result = system_call((long)request.number, (long)given[0], (long)given[1],
                                  (long)given[2], (long)given[3], (long)given[4], (long)given[5]);

        /* A child takes over the pipes; the parent gives its own reply when that has ended. */
        if (request.number == SYS_fork && result > 0)
            system_call(SYS_wait4, result, 0, 0, 0, 0, 0);
        reply(result, (long)request.length);
    }
}
