/* The system calls that the `syscall` sensor reports: what each does, and where its arguments are.
 */
#pragma once

#include "bpf/kernel.h"

enum operation {
    DO_NOTHING,
    DO_OPEN, /* first: flags */
    DO_CREAT,
    DO_OPEN_HOW, /* first: a pointer to the flags */
    DO_MKNOD,    /* first: mode */
    DO_UNLINK,   /* first: flags */
    DO_RMDIR,
    DO_MKDIR,
    DO_RENAME, /* first: flags */
    DO_LINK,
    DO_SYMLINK,
    DO_CHMOD,
    DO_CHOWN,
    DO_CHOWN_16,
    DO_TRUNCATE, /* second: the size's upper half, where it is passed in two */
    DO_CONNECT,
    DO_SOCKETCALL,
    DO_EXEC,
    DO_MOUNT, /* first: flags; second: the filesystem's name */
    DO_UMOUNT,
    DO_BOUNDARY, /* plus the boundary_call */
};

/* Positions count from 1. No `folder` means the working one; no `path`, that `folder` is the file.
 */
struct syscall {
    __u8 operation;
    __u8 folder, path, from_folder, from, first, second;
    __u8 unused;
};

enum {
    SYSCALL_LIMIT = 512
};

/* The columns of numbers are x86-64, i386 and arm64. 0 stands for none. */
// clang-format off
#define SYSCALLS(X) \
    X(open,                2,   5,   0, DO_OPEN, .path = 1, .first = 2) \
    X(openat,            257, 295,  56, DO_OPEN, .folder = 1, .path = 2, .first = 3) \
    X(open_by_handle_at, 304, 342, 265, DO_OPEN, .folder = 1, .first = 3) \
    X(openat2,           437, 437, 437, DO_OPEN_HOW, .folder = 1, .path = 2, .first = 3) \
    X(creat,              85,   8,   0, DO_CREAT, .path = 1) \
    X(mknod,             133,  14,   0, DO_MKNOD, .path = 1, .first = 2) \
    X(mknodat,           259, 297,  33, DO_MKNOD, .folder = 1, .path = 2, .first = 3) \
    X(unlink,             87,  10,   0, DO_UNLINK, .path = 1) \
    X(unlinkat,          263, 301,  35, DO_UNLINK, .folder = 1, .path = 2, .first = 3) \
    X(rmdir,              84,  40,   0, DO_RMDIR, .path = 1) \
    X(mkdir,              83,  39,   0, DO_MKDIR, .path = 1) \
    X(mkdirat,           258, 296,  34, DO_MKDIR, .folder = 1, .path = 2) \
    X(rename,             82,  38,   0, DO_RENAME, .from = 1, .path = 2) \
    X(renameat,          264, 302,  38, DO_RENAME, .from_folder = 1, .from = 2, .folder = 3, .path = 4) \
    X(renameat2,         316, 353, 276, DO_RENAME, .from_folder = 1, .from = 2, .folder = 3, .path = 4, .first = 5) \
    X(link,               86,   9,   0, DO_LINK, .from = 1, .path = 2) \
    X(linkat,            265, 303,  37, DO_LINK, .from_folder = 1, .from = 2, .folder = 3, .path = 4) \
    X(symlink,            88,  83,   0, DO_SYMLINK, .from = 1, .path = 2) \
    X(symlinkat,         266, 304,  36, DO_SYMLINK, .from = 1, .folder = 2, .path = 3) \
    X(chmod,              90,  15,   0, DO_CHMOD, .path = 1, .first = 2) \
    X(fchmod,             91,  94,  52, DO_CHMOD, .folder = 1, .first = 2) \
    X(fchmodat,          268, 306,  53, DO_CHMOD, .folder = 1, .path = 2, .first = 3) \
    X(fchmodat2,         452, 452, 452, DO_CHMOD, .folder = 1, .path = 2, .first = 3) \
    X(chown,              92, 212,   0, DO_CHOWN, .path = 1, .first = 2, .second = 3) \
    X(lchown,             94, 198,   0, DO_CHOWN, .path = 1, .first = 2, .second = 3) \
    X(fchown,             93, 207,  55, DO_CHOWN, .folder = 1, .first = 2, .second = 3) \
    X(fchownat,          260, 298,  54, DO_CHOWN, .folder = 1, .path = 2, .first = 3, .second = 4) \
    X(chown16,             0, 182,   0, DO_CHOWN_16, .path = 1, .first = 2, .second = 3) \
    X(lchown16,            0,  16,   0, DO_CHOWN_16, .path = 1, .first = 2, .second = 3) \
    X(fchown16,            0,  95,   0, DO_CHOWN_16, .folder = 1, .first = 2, .second = 3) \
    X(truncate,           76,  92,  45, DO_TRUNCATE, .path = 1, .first = 2) \
    X(ftruncate,          77,  93,  46, DO_TRUNCATE, .folder = 1, .first = 2) \
    X(truncate64,          0, 193,   0, DO_TRUNCATE, .path = 1, .first = 2, .second = 3) \
    X(ftruncate64,         0, 194,   0, DO_TRUNCATE, .folder = 1, .first = 2, .second = 3) \
    X(connect,            42, 362, 203, DO_CONNECT, .folder = 1, .first = 2, .second = 3) \
    X(socketcall,          0, 102,   0, DO_SOCKETCALL, .first = 1, .second = 2) \
    X(execve,             59,  11, 221, DO_EXEC, .path = 1, .first = 2) \
    X(execveat,          322, 358, 281, DO_EXEC, .path = 2, .first = 3) \
    X(mount,             165,  21,  40, DO_MOUNT, .from = 1, .path = 2, .first = 4, .second = 3) \
    X(move_mount,        429, 429, 429, DO_MOUNT, .from = 2, .folder = 3, .path = 4) \
    X(umount,              0,  22,   0, DO_UMOUNT, .path = 1) \
    X(umount2,           166,  52,  39, DO_UMOUNT, .path = 1) \
    X(unshare,           272, 310,  97, DO_BOUNDARY + CALL_UNSHARE, .first = 1) \
    X(setns,             308, 346, 268, DO_BOUNDARY + CALL_SETNS, .first = 2) \
    X(ptrace,            101,  26, 117, DO_BOUNDARY + CALL_PTRACE, .first = 1, .second = 2) \
    X(bpf,               321, 357, 280, DO_BOUNDARY + CALL_BPF, .first = 1) \
    X(init_module,       175, 128, 105, DO_BOUNDARY + CALL_MODULE_LOAD) \
    X(finit_module,      313, 350, 273, DO_BOUNDARY + CALL_MODULE_LOAD) \
    X(socket,             41, 359, 198, DO_BOUNDARY + CALL_RAW_SOCKET, .first = 1, .second = 2) \
    X(setuid,            105, 213, 146, DO_BOUNDARY + CALL_SETUID, .first = 1) \
    X(setreuid,          113, 203, 145, DO_BOUNDARY + CALL_SETUID, .first = 2) \
    X(setresuid,         117, 208, 147, DO_BOUNDARY + CALL_SETUID, .first = 2) \
    X(setuid16,            0,  23,   0, DO_BOUNDARY + CALL_SETUID, .first = 1) \
    X(setreuid16,          0,  70,   0, DO_BOUNDARY + CALL_SETUID, .first = 2) \
    X(setresuid16,         0, 164,   0, DO_BOUNDARY + CALL_SETUID, .first = 2)

/* Row 0 collects the calls that an architecture lacks, and is then cleared. */
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Winitializer-overrides"
static const struct syscall syscalls[SYSCALL_LIMIT][2] = {
#ifdef __TARGET_ARCH_x86
#define X(name, x86_64, i386, arm64, ...) [x86_64][0] = {__VA_ARGS__}, [i386][1] = {__VA_ARGS__},
#else
#define X(name, x86_64, i386, arm64, ...) [arm64][0] = {__VA_ARGS__},
#endif
    SYSCALLS(X)
#undef X
    [0][0] = {DO_NOTHING}, [0][1] = {DO_NOTHING},
};
#pragma clang diagnostic pop

#define X(name, x86_64, i386, arm64, ...) \
    static const struct syscall syscall_##name __attribute__((unused)) = {__VA_ARGS__};
SYSCALLS(X)
#undef X
// clang-format on

/* The arguments of a system call, at their positions. Position 0 holds 0. */
struct arguments {
    __u64 at[8];
};

#ifdef __TARGET_ARCH_x86
static __always_inline __u64 syscall_number(const struct pt_regs *registers)
{
    const __u32 x32_bit = 0x40000000;

    return (__u32)registers->orig_ax & ~x32_bit;
}

static __always_inline bool in_32_bit_call(void)
{
    return bpf_get_current_task_btf()->thread_info.status & TS_COMPAT;
}

static __always_inline void read_arguments(struct arguments *to, const struct pt_regs *from,
                                           bool narrow)
{
    if (narrow)
        *to = (struct arguments){{0, (__u32)ONCE(from->bx), (__u32)ONCE(from->cx),
                                  (__u32)ONCE(from->dx), (__u32)ONCE(from->si),
                                  (__u32)ONCE(from->di)}};
    else
        *to = (struct arguments){{0, from->di, from->si, from->dx, from->r10, from->r8}};
}
#else
static __always_inline __u64 syscall_number(const struct pt_regs *registers)
{
    return (__u32)registers->syscallno;
}

static __always_inline bool in_32_bit_call(void)
{
    return bpf_get_current_task_btf()->thread_info.flags & ARM64_TIF_32BIT;
}

static __always_inline void read_arguments(struct arguments *to, const struct pt_regs *from,
                                           bool narrow)
{
    *to = (struct arguments){
        {0, from->orig_x0, from->regs[1], from->regs[2], from->regs[3], from->regs[4]}};
}
#endif
