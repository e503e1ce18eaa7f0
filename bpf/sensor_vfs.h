/*
 * The `vfs` sensor: programs on the kernel functions where system calls and io_uring meet. One
 * whose name ends in _32 is left out where the kernel runs no 32-bit programs.
 */
#pragma once

#include "bpf/file.h"
#include "bpf/net.h"
#include "bpf/request.h"

/* How many arguments a function takes differs between kernels, so its result has no fixed place. */
static __always_inline long result_of(void *context)
{
    __u64 result = 0;

    bpf_get_func_ret(context, &result);
    return (int)result;
}

SEC("fexit/path_openat")
int BPF_PROG(vfs_open, struct nameidata *lookup, const struct open_flags *how)
{
    struct member *member = current_member();
    __u64 file = 0;

    if (!member || how->open_flag & (O_PATH | FMODE_EXEC))
        return 0;
    bpf_get_func_ret(ctx, &file);
    if (file < -(__u64)MAX_ERRNO)
        file_report_open(member, file, how->open_flag);
    else if (is_refusal((long)file))
        file_report_open_call(lookup->dfd, (__u64)BPF_CORE_READ(lookup, name, name), true,
                              how->open_flag, (long)file);
    return 0;
}

/*
 * When an operation on names returns, the kernel has let go of those names. So they are kept with
 * the task from the moment at which the kernel has looked up their folders.
 */
enum {
    KEPT_FROM,
    KEPT_PATH
};

struct kept_name {
    struct name name;
    __u32 is_set, is_resolved;
    __u8 bytes[NAME_ROOM];
};

struct kept_names {
    struct kept_name names[2];
    __u32 expects_from; /* a rename looks up two folders, the old one first */
    __u32 was_used;
};

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct kept_names);
} kept SEC(".maps");

static __always_inline struct kept_names *kept_names(__u64 flags)
{
    return bpf_task_storage_get(&kept, bpf_get_current_task_btf(), NULL, flags);
}

static __always_inline __u64 name_size(struct name name)
{
    __u64 size = name.given + name.walked;

    PIN_DOWN(size);
    return size > NAME_ROOM ? NAME_ROOM : size;
}

static __always_inline void keep_failed(void)
{
    struct member *member = current_member();

    if (member)
        emit_notice(&member->actor, NOTICE_NO_ROOM);
}

/* A draft to build one name in, if the current task is a member. */
static __always_inline struct draft *keep_begin(void)
{
    if (!current_member())
        return NULL;
    struct draft *draft = draft_take();

    if (draft)
        draft->length = 0;
    else
        keep_failed();
    return draft;
}

__noinline int keep_finish(struct draft *draft, __u32 which, bool is_resolved)
{
    struct kept_names *names = kept_names(BPF_STORAGE_CREATE);

    if (!draft)
        return 0;
    if (names) {
        bool is_from = which == KEPT_FROM || names->expects_from;
        struct kept_name *name = is_from ? &names->names[KEPT_FROM] : &names->names[KEPT_PATH];

        names->expects_from = false;
        names->was_used = true;
        name->name = draft->name;
        name->is_set = true;
        name->is_resolved = is_resolved;
        bpf_probe_read_kernel(name->bytes, name_size(draft->name), draft->bytes);
    } else {
        keep_failed();
    }
    draft_drop(draft);
    return 0;
}

/* The caller's string stands in for a name whose look-up is refused, or never reached. */
__noinline int keep_string(__u32 which, int folder, __u64 filename, bool is_path)
{
    struct draft *draft = keep_begin();

    if (!draft)
        return 0;
    add_string(draft, BPF_CORE_READ((struct filename *)filename, name), true);
    if (is_path)
        name_anchor(draft, folder);
    return keep_finish(draft, which, !is_path);
}

SEC("fexit/path_parentat")
int BPF_PROG(vfs_lookup, struct nameidata *lookup, unsigned int flags, struct path *parent)
{
    long result = result_of(ctx);

    if (is_refusal(result))
        keep_string(KEPT_PATH, lookup->dfd, (__u64)BPF_CORE_READ(lookup, name), true);
    struct draft *draft = result == 0 ? keep_begin() : NULL;

    if (!draft)
        return 0;
    name_begin(draft);
    add_component(draft, lookup->last.name, lookup->last.len);
    name_walk(draft, bpf_get_current_task_btf(), parent->mnt, parent->dentry);
    keep_finish(draft, KEPT_PATH, true);
    return 0;
}

static __always_inline struct name add_kept(struct draft *draft, struct kept_name *kept_name)
{
    __u64 size = name_size(kept_name->name);

    bpf_probe_read_kernel(draft_end(draft), size, kept_name->bytes);
    draft->length += size;
    if (!kept_name->is_resolved)
        ((struct file_record *)&draft->head)->flags |= FILE_UNRESOLVED;
    return kept_name->name;
}

__noinline int report_kept(__u32 kind, __u32 flags, long result)
{
    struct member *member = current_member();
    struct kept_names *names = member ? kept_names(BPF_STORAGE_CREATE) : NULL;
    bool has_from = kind == EVENT_FILE_RENAME || kind == EVENT_FILE_LINK;
    bool whole =
        names && names->names[KEPT_PATH].is_set && (!has_from || names->names[KEPT_FROM].is_set);

    if (names)
        names->names[KEPT_FROM].is_set = names->names[KEPT_PATH].is_set = names->expects_from = 0;
    if (!member || (result != 0 && !is_refusal(result)))
        return 0;
    /* The task was moved in half-way through an operation that it began outside. */
    if (names && !names->was_used)
        return 0;
    if (!names || !whole)
        return emit_notice(&member->actor, NOTICE_NO_ROOM);
    struct draft *draft = file_begin(member, kind, flags, result);

    if (!draft)
        return 0;
    struct file_record *record = (void *)&draft->head;

    if (has_from)
        record->from = add_kept(draft, &names->names[KEPT_FROM]);
    record->path = add_kept(draft, &names->names[KEPT_PATH]);
    return draft_finish(draft);
}

SEC("fexit/do_unlinkat")
int BPF_PROG(vfs_unlink)
{
    report_kept(EVENT_FILE_DELETE, 0, result_of(ctx));
    return 0;
}

SEC("fexit/do_rmdir")
int BPF_PROG(vfs_rmdir)
{
    report_kept(EVENT_FILE_DELETE, FILE_DIRECTORY, result_of(ctx));
    return 0;
}

SEC("fexit/do_mkdirat")
int BPF_PROG(vfs_mkdir)
{
    report_kept(EVENT_FILE_MKDIR, 0, result_of(ctx));
    return 0;
}

SEC("fexit/do_mknodat")
int BPF_PROG(vfs_mknod, int folder, struct filename *name, __u16 mode)
{
    long result = result_of(ctx);

    if (!(mode & S_IFMT) || is_regular(mode))
        report_kept(EVENT_FILE_WRITE, result == 0 ? FILE_CREATED : 0, result);
    return 0;
}

SEC("fentry/do_renameat2")
int BPF_PROG(vfs_rename_begin, int from_folder, struct filename *from, int folder,
             struct filename *path)
{
    if (!current_member())
        return 0;
    keep_string(KEPT_PATH, folder, as_number(path), true);
    struct kept_names *names = kept_names(0);

    if (names)
        names->expects_from = true;
    return 0;
}

SEC("fexit/do_renameat2")
int BPF_PROG(vfs_rename, int from_folder, struct filename *from, int folder, struct filename *path,
             unsigned int flags)
{
    report_kept(EVENT_FILE_RENAME, flags & RENAME_EXCHANGE ? FILE_EXCHANGE : 0, result_of(ctx));
    return 0;
}

SEC("fentry/do_linkat")
int BPF_PROG(vfs_link_begin, int from_folder, struct filename *from, int folder,
             struct filename *path)
{
    keep_string(KEPT_FROM, from_folder, as_number(from), true);
    keep_string(KEPT_PATH, folder, as_number(path), true);
    return 0;
}

/* Both names of a link are on one mount, or the kernel would not have come this far. */
SEC("fentry/security_path_link")
int BPF_PROG(vfs_link_source, struct dentry *from, const struct path *folder)
{
    struct draft *draft = keep_begin();

    if (draft) {
        add_path(draft, bpf_get_current_task_btf(), folder->mnt, from);
        keep_finish(draft, KEPT_FROM, true);
    }
    return 0;
}

SEC("fexit/do_linkat")
int BPF_PROG(vfs_link)
{
    report_kept(EVENT_FILE_LINK, 0, result_of(ctx));
    return 0;
}

SEC("fentry/do_symlinkat")
int BPF_PROG(vfs_symlink_begin, struct filename *target)
{
    keep_string(KEPT_FROM, AT_FDCWD, as_number(target), false);
    return 0;
}

SEC("fexit/do_symlinkat")
int BPF_PROG(vfs_symlink)
{
    report_kept(EVENT_FILE_LINK, FILE_SYMBOLIC, result_of(ctx));
    return 0;
}

/*
 * A change of attributes can be refused before the kernel has a file in hand. Those errors are
 * left to the program on the outer function, which has the caller's string.
 */
static __always_inline bool is_early_refusal(__u64 change, long result)
{
    return result == -EACCES || (change == FILE_OWNER && result == -EROFS);
}

static __always_inline int report_change_at(const struct path *path, __u64 flags, __u64 value,
                                            long result)
{
    struct file_change change = {(__u64)path->mnt, (__u64)path->dentry, flags, value};

    if (!is_early_refusal(flags, result))
        file_report_change(&change, result);
    return 0;
}

static __always_inline int report_early_refusal(int folder, const char *path, __u64 flags,
                                                __u64 value, long result)
{
    struct file_call call = {
        .path = (__u64)path,
        .folder = folder,
        .value = value,
        .kind = EVENT_FILE_ATTR,
        .flags = flags,
    };

    if (is_early_refusal(flags, result))
        file_report_call(&call, result);
    return 0;
}

SEC("fexit/chmod_common")
int BPF_PROG(vfs_chmod, const struct path *path, __u16 mode)
{
    return report_change_at(path, FILE_MODE, mode, result_of(ctx));
}

SEC("fexit/do_fchmodat")
int BPF_PROG(vfs_chmod_refused, int folder, const char *path, __u16 mode)
{
    return report_early_refusal(folder, path, FILE_MODE, mode, result_of(ctx));
}

SEC("fexit/chown_common")
int BPF_PROG(vfs_chown, const struct path *path, __u32 uid, __u32 gid)
{
    return report_change_at(path, FILE_OWNER, owner_value(uid, gid), result_of(ctx));
}

SEC("fexit/do_fchownat")
int BPF_PROG(vfs_chown_refused, int folder, const char *path, __u32 uid, __u32 gid)
{
    return report_early_refusal(folder, path, FILE_OWNER, owner_value(uid, gid), result_of(ctx));
}

SEC("fexit/vfs_truncate")
int BPF_PROG(vfs_resize, const struct path *path, __u64 size)
{
    return report_change_at(path, FILE_SIZE, size, result_of(ctx));
}

SEC("fexit/do_truncate")
int BPF_PROG(vfs_ftruncate, void *mapping, struct dentry *dentry, __u64 size, unsigned int also,
             struct file *file)
{
    if (file && !(also & ATTR_OPEN))
        file_report_change_of(file, FILE_SIZE, size, result_of(ctx));
    return 0;
}

SEC("fexit/__sys_connect_file")
int BPF_PROG(vfs_connect, struct file *file, void *address, int length)
{
    net_report_connect(file, address, (__u32)length, true, result_of(ctx));
    return 0;
}

#define ON_BOUNDARY(program, function, call, first, second)         \
    SEC("fexit/" #function)                                         \
    int BPF_PROG(program)                                           \
    {                                                               \
        boundary_report((call), (first), (second), result_of(ctx)); \
        return 0;                                                   \
    }

ON_BOUNDARY(vfs_unshare, ksys_unshare, CALL_UNSHARE, ctx[0], 0)
ON_BOUNDARY(vfs_bpf, __sys_bpf, CALL_BPF, ctx[0], 0)
ON_BOUNDARY(vfs_socket, __sock_create, CALL_RAW_SOCKET, (int)ctx[5] ? 0 : ctx[1], ctx[2])
ON_BOUNDARY(vfs_setuid, __sys_setuid, CALL_SETUID, ctx[0], 0)
ON_BOUNDARY(vfs_setreuid, __sys_setreuid, CALL_SETUID, ctx[1], 0)
ON_BOUNDARY(vfs_setresuid, __sys_setresuid, CALL_SETUID, ctx[1], 0)

/* Truncate is here for its early refusals: some kernels inline do_sys_truncate. */
static __always_inline int report_entry_point(const struct request *request)
{
    if (request->operation != DO_TRUNCATE)
        return request_report_rare(request);
    return report_early_refusal(AT_FDCWD, (const char *)request->file.path, FILE_SIZE,
                                request->first | request->second << 32, request->result);
}

/* These have no inner function that sees every attempt, so the programs sit on the calls. */
#define ON_ENTRY_POINT(program, function, call, narrow)                                      \
    SEC("fexit/" function)                                                                   \
    int BPF_PROG(program, const struct pt_regs *registers)                                   \
    {                                                                                        \
        struct request request = request_read(&(call), registers, (narrow), result_of(ctx)); \
                                                                                             \
        report_entry_point(&request);                                                        \
        return 0;                                                                            \
    }

#ifdef __TARGET_ARCH_x86
#define ON_SYSCALL(name, function, prefix_32)                                \
    ON_ENTRY_POINT(vfs_##name, "__x64_sys_" function, syscall_##name, false) \
    ON_ENTRY_POINT(vfs_##name##_32, prefix_32 function, syscall_##name, true)
ON_ENTRY_POINT(vfs_umount_32, "__ia32_sys_oldumount", syscall_umount, true)
ON_ENTRY_POINT(vfs_truncate64_32, "__ia32_sys_ia32_truncate64", syscall_truncate64, true)
#else
#define ON_SYSCALL(name, function, prefix_32) \
    ON_ENTRY_POINT(vfs_##name, "__arm64_sys_" function, syscall_##name, false)
#endif

ON_SYSCALL(execve, "execve", "__ia32_compat_sys_")
ON_SYSCALL(execveat, "execveat", "__ia32_compat_sys_")
ON_SYSCALL(truncate, "truncate", "__ia32_compat_sys_")
ON_SYSCALL(ptrace, "ptrace", "__ia32_compat_sys_")
ON_SYSCALL(mount, "mount", "__ia32_sys_")
ON_SYSCALL(move_mount, "move_mount", "__ia32_sys_")
ON_SYSCALL(umount2, "umount", "__ia32_sys_")
ON_SYSCALL(setns, "setns", "__ia32_sys_")
ON_SYSCALL(init_module, "init_module", "__ia32_sys_")
ON_SYSCALL(finit_module, "finit_module", "__ia32_sys_")
