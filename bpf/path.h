/* Adding names to a draft: strings, files' and cgroups' paths; and matching them to patterns. */
#pragma once

#include "bpf/emit.h"

/* A walk runs with preemption off, so a sandbox must not be able to make it endless. */
enum {
    WALK_STEP_LIMIT = 8192
};

/* Every open is matched, and a turn of the loop costs more than a byte does. */
enum {
    MATCH_STRIDE = 8
};

struct walk {
    struct draft *draft;
};

struct match {
    struct draft *draft;
    const struct automaton *automaton;
};

static __always_inline void name_begin(struct draft *draft)
{
    draft->name = (struct name){0};
}

static __always_inline bool name_is_full(const struct draft *draft)
{
    return draft->name.given + draft->name.walked >= PATH_LIMIT;
}

static __always_inline void add_component(struct draft *draft, const void *bytes, __u64 length)
{
    if (name_is_full(draft)) {
        draft->name.left_out += length + 1;
        return;
    }
    __u8 *end = draft_end(draft);

    PIN_DOWN(length);
    if (length > 255)
        length = 255;
    bpf_probe_read_kernel(end, length, bytes);
    end[length] = '/';
    draft->length += length + 1;
    draft->name.walked += length + 1;
}

static long walk_file_step(__u32 step, struct walk *walk)
{
    struct draft *draft = walk->draft;
    struct dentry *dentry = (void *)draft->at;
    struct mount *mount = (void *)draft->mount;

    if (draft->at == draft->root && draft->mount == draft->root_mount)
        return 1;
    if (draft->at == draft->mount_root) {
        struct mount *above = READ(mount, mnt_parent);

        ONCE(draft->mount) = (__u64)above;
        draft->at = (__u64)READ(mount, mnt_mountpoint);
        draft->mount_root = (__u64)READ(above, mnt.mnt_root);
        return ONCE(draft->mount) == (__u64)mount;
    }
    add_component(draft, READ(dentry, d_name.name), READ(dentry, d_name.len));
    ONCE(draft->at) = (__u64)READ(dentry, d_parent);
    return ONCE(draft->at) == (__u64)dentry;
}

__noinline int walk_file(struct draft *draft)
{
    struct walk walk = {draft};

    if (!draft)
        return 0;
    struct vfsmount *mount = (void *)draft->mount;

    draft->mount_root = (__u64)READ(mount, mnt_root);
    draft->mount -= bpf_core_field_offset(struct mount, mnt);
    draft->root_mount -= bpf_core_field_offset(struct mount, mnt);
    bpf_loop(WALK_STEP_LIMIT, walk_file_step, &walk, 0);
    return 0;
}

/* Goes on with the current name: the way from `dentry` up to the root of `task`. */
static __always_inline void name_walk(struct draft *draft, struct task_struct *task,
                                      struct vfsmount *mount, struct dentry *dentry)
{
    draft->at = (__u64)dentry;
    draft->mount = (__u64)mount;
    draft->root = (__u64)task->fs->root.dentry;
    draft->root_mount = (__u64)task->fs->root.mnt;
    walk_file(draft);
}

static __always_inline struct name add_path(struct draft *draft, struct task_struct *task,
                                            struct vfsmount *mount, struct dentry *dentry)
{
    name_begin(draft);
    name_walk(draft, task, mount, dentry);
    return draft->name;
}

static __always_inline struct name add_file(struct draft *draft, struct task_struct *task,
                                            struct file *file)
{
    return add_path(draft, task, READ(file, f_path.mnt), READ(file, f_path.dentry));
}

static __always_inline struct name add_string(struct draft *draft, const void *string,
                                              bool in_kernel)
{
    __u8 *end = draft_end(draft);
    long length = in_kernel ? bpf_probe_read_kernel_str(end, PATH_LIMIT, string)
                            : bpf_probe_read_user_str(end, PATH_LIMIT, string);

    name_begin(draft);
    draft->name.given = length > 0 ? length - 1 : 0;
    draft->length += draft->name.given;
    return draft->name;
}

/* Completes the string that was just added with the current task's folder `descriptor`. */
__noinline int name_anchor(struct draft *draft, int descriptor)
{
    struct task_struct *task = bpf_get_current_task_btf();

    if (!draft)
        return 0;
    __u64 first = draft->length - draft->name.given;

    PIN_DOWN(first);
    if (draft->name.given && first < DRAFT_ROOM && draft->bytes[first] == '/')
        return 0;
    if (descriptor == AT_FDCWD) {
        name_walk(draft, task, task->fs->pwd.mnt, task->fs->pwd.dentry);
        return 0;
    }
    struct file *folder = file_of(descriptor);

    if (folder)
        name_walk(draft, task, READ(folder, f_path.mnt), READ(folder, f_path.dentry));
    return 0;
}

/* A path as a system call takes it: a string, relative to a descriptor. */
static __always_inline struct name add_relative(struct draft *draft, int descriptor,
                                                const void *string, bool in_kernel)
{
    add_string(draft, string, in_kernel);
    name_anchor(draft, descriptor);
    return draft->name;
}

/* A file that hangs in no tree: a memfd, a pipe, a socket. */
static __always_inline bool is_anonymous(struct vfsmount *mount, struct dentry *dentry)
{
    return READ(dentry, d_parent) == dentry && READ(mount, mnt_root) != dentry;
}

static long walk_cgroup_step(__u32 step, struct walk *walk)
{
    struct draft *draft = walk->draft;
    struct cgroup *cgroup = (void *)draft->at;

    draft->at = (__u64)BPF_CORE_READ(cgroup, self.parent);
    if (!draft->at || name_is_full(draft))
        return 1;
    __u8 *end = draft_end(draft);
    __u64 size = bpf_probe_read_kernel_str(end, 256, BPF_CORE_READ(cgroup, kn, name)) - 1;

    PIN_DOWN(size);
    if (size > 255)
        return 1;
    end[size] = '/';
    draft->length += size + 1;
    draft->name.walked += size + 1;
    return 0;
}

static __always_inline struct name add_cgroup(struct draft *draft, struct cgroup *cgroup)
{
    struct walk walk = {draft};

    name_begin(draft);
    draft->at = (__u64)cgroup;
    bpf_loop(WALK_STEP_LIMIT, walk_cgroup_step, &walk, 0);
    return draft->name;
}

static __always_inline long match_bytes(struct match *match, const int count)
{
    struct draft *draft = match->draft;
    __u64 position = draft->position;
    __u32 state = draft->state;

    PIN_DOWN(position);
    if (position > sizeof(draft->bytes) - count)
        return 1;
#pragma unroll
    for (int i = 0; i < count; i++)
        state = automaton_step(match->automaton, state, draft->bytes[position + i]);
    draft->position = position + count;
    draft->state = state;
    return state == AUTOMATON_DEAD;
}

static long match_stride(__u32 step, struct match *match)
{
    return match_bytes(match, MATCH_STRIDE);
}

static long match_byte(__u32 step, struct match *match)
{
    return match_bytes(match, 1);
}

/* The automaton's verdict on the path that was just walked. */
static __always_inline __u32 name_match(struct draft *draft, const struct automaton *automaton)
{
    struct match match = {draft, automaton};

    draft->position = draft->length - draft->name.walked;
    draft->state = automaton->start;
    bpf_loop(draft->name.walked / MATCH_STRIDE, match_stride, &match, 0);
    bpf_loop(draft->name.walked % MATCH_STRIDE, match_byte, &match, 0);
    return automaton_verdict(automaton, ONCE(draft->state));
}
