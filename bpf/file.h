/* File records, for both sensors. Each is about the current task. */
#pragma once

#include "bpf/path.h"
#include "bpf/session.h"

/* An operation whose paths are strings, each relative to a descriptor. */
struct file_call {
    __u64 path, from;
    int folder, from_folder;
    __u64 value;
    __u32 kind, flags;
    bool in_kernel; /* where the strings are */
};

static __always_inline struct draft *file_begin(const struct member *member, __u16 kind,
                                                __u64 flags, long result)
{
    struct draft *draft = draft_begin(&member->actor, kind, sizeof(struct file_record));

    if (draft) {
        draft->head.error = result < 0 ? -result : 0;
        draft->head.actor.uid = bpf_get_current_task_btf()->real_cred->uid.val;
        ((struct file_record *)&draft->head)->flags = flags;
    }
    return draft;
}

static __always_inline __u64 owner_value(__u32 uid, __u32 gid)
{
    return (__u64)uid << 32 | gid;
}

__noinline int file_report_call(const struct file_call *call, long result)
{
    struct member *member = call && (result >= 0 || is_refusal(result)) ? current_member() : NULL;
    struct draft *draft =
        member ? file_begin(member, call->kind, call->flags | FILE_UNRESOLVED, result) : NULL;

    if (!draft)
        return 0;
    struct file_record *record = (void *)&draft->head;

    record->value = call->value;
    if (call->kind == EVENT_FILE_RENAME || call->kind == EVENT_FILE_LINK) {
        add_string(draft, (void *)call->from, call->in_kernel);
        if (!(call->flags & FILE_SYMBOLIC))
            name_anchor(draft, call->from_folder);
        record->from = draft->name;
    }
    record->path = add_relative(draft, call->folder, (void *)call->path, call->in_kernel);
    return draft_finish(draft);
}

/*
 * An open that left no file to look at: it was refused, or another thread has closed it already.
 * The collector decides whether such a read is of a sensitive path.
 */
static __always_inline int file_report_open_call(int folder, __u64 path, bool in_kernel,
                                                 __u32 open_flags, long result)
{
    bool writes = open_flags & (O_ACCMODE | O_CREAT | O_TRUNC);
    struct file_call call = {
        .path = path,
        .folder = folder,
        .kind = writes ? EVENT_FILE_WRITE : EVENT_FILE_READ,
        .in_kernel = in_kernel,
    };

    return file_report_call(&call, result);
}

__noinline int file_report_open(const struct member *member, __u64 address, __u32 open_flags)
{
    struct file *file = (void *)address;
    struct inode *inode = READ(file, f_inode);
    __u32 mode = READ(file, f_mode);

    if (!member || !is_regular(READ(inode, i_mode)))
        return 0;
    __u64 flags = mode & FMODE_CREATED ? FILE_CREATED : open_flags & O_TRUNC ? FILE_TRUNCATED : 0;
    struct draft *draft = file_begin(member, EVENT_FILE_READ, flags, 0);

    if (!draft)
        return 0;
    ((struct file_record *)&draft->head)->path = add_file(draft, bpf_get_current_task_btf(), file);
    if (mode & FMODE_READ && !(mode & FMODE_CREATED) &&
        name_match(draft, &patterns_in_force()->sensitive))
        emit(&draft->head, draft_size(draft));
    if (mode & FMODE_WRITE || flags) {
        draft->head.kind = EVENT_FILE_WRITE;
        emit(&draft->head, draft_size(draft));
    }
    draft_drop(draft);
    return 0;
}

/* A change of mode, owner or size, to a file that the kernel has already found. */
struct file_change {
    __u64 mount, dentry;
    __u64 flags, value;
};

__noinline int file_report_change(const struct file_change *change, long result)
{
    struct member *member = change && (result == 0 || is_refusal(result)) ? current_member() : NULL;

    if (!member)
        return 0;
    struct vfsmount *mount = (void *)read_word(&change->mount);
    struct dentry *dentry = (void *)read_word(&change->dentry);
    struct draft *draft = is_anonymous(mount, dentry)
                              ? NULL
                              : file_begin(member, EVENT_FILE_ATTR, change->flags, result);

    if (!draft)
        return 0;
    struct file_record *record = (void *)&draft->head;

    record->value = change->value;
    record->path = add_path(draft, bpf_get_current_task_btf(), mount, dentry);
    return draft_finish(draft);
}

static __always_inline int file_report_change_of(struct file *file, __u64 flags, __u64 value,
                                                 long result)
{
    struct file_change change = {
        (__u64)BPF_CORE_READ(file, f_path.mnt),
        (__u64)BPF_CORE_READ(file, f_path.dentry),
        flags,
        value,
    };

    return file_report_change(&change, result);
}
