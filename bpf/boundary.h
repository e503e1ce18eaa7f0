/* Calls that reach for the edge of the sandbox, for both sensors. Failed attempts count too. */
#pragma once

#include "bpf/path.h"
#include "bpf/session.h"

static __always_inline struct draft *boundary_begin(const struct actor *actor, __u32 call,
                                                    long result)
{
    struct draft *draft = draft_begin(actor, EVENT_BOUNDARY_CALL, sizeof(struct boundary_record));

    if (draft) {
        draft->head.error = result < 0 ? -result : 0;
        ((struct boundary_record *)&draft->head)->call = call;
    }
    return draft;
}

static __always_inline bool uids_changed(struct member *member)
{
    struct member before = *member;

    member_read_uids(member, bpf_get_current_task_btf());
    return before.actor.uid != member->actor.uid || before.euid != member->euid ||
           before.suid != member->suid;
}

static __always_inline bool is_telling(__u32 call, __u64 first, __u64 second)
{
    __u32 socket_type = second & SOCK_TYPE_MASK;

    switch (call) {
    case CALL_PTRACE:
        return first == PTRACE_TRACEME || first == PTRACE_ATTACH || first == PTRACE_SEIZE;
    case CALL_BPF: /* all but the commands on a map's elements */
        return (__u32)first < 1 || (__u32)first > 4;
    case CALL_RAW_SOCKET:
        return (__u32)first == AF_PACKET ||
               (((__u32)first == AF_INET || (__u32)first == AF_INET6) &&
                (socket_type == SOCK_RAW || socket_type == SOCK_PACKET));
    default:
        return true;
    }
}

static __always_inline int boundary_emit(const struct actor *actor, __u32 call, __u64 first,
                                         __u64 second, long result)
{
    struct boundary_record record = {
        .head = {.kind = EVENT_BOUNDARY_CALL, .error = result < 0 ? -result : 0, .actor = *actor},
        .call = call,
        .first = first,
        .second = second,
    };

    return emit(&record.head, sizeof(record));
}

/* A call of the current task that names no file. */
__noinline int boundary_report(__u32 call, __u64 first, __u64 second, long result)
{
    struct member *member = is_telling(call, first, second) ? current_member() : NULL;

    if (!member)
        return 0;
    if (call == CALL_SETUID) {
        if (!uids_changed(member) && result == 0)
            return 0;
        second = member->euid;
    }
    return boundary_emit(&member->actor, call, first, second, result);
}

/* A mount or umount, from the caller's strings. */
struct mount_call {
    __u64 source, target, filesystem, flags;
    int target_folder;
    __u32 call;
};

__noinline int boundary_report_mount(const struct mount_call *mount, long result)
{
    struct member *member = current_member();
    struct draft *draft =
        member && mount ? boundary_begin(&member->actor, mount->call, result) : NULL;

    if (!draft)
        return 0;
    struct boundary_record *record = (void *)&draft->head;

    record->first = mount->flags;
    record->from = add_string(draft, (void *)mount->source, false);
    record->path = add_relative(draft, mount->target_folder, (void *)mount->target, false);
    record->filesystem = add_string(draft, (void *)mount->filesystem, false);
    return draft_finish(draft);
}

/* The namespaces that a clone made for its child, as the flags that ask for them. */
static __always_inline __u64 new_namespaces(struct task_struct *parent, struct task_struct *child)
{
    struct nsproxy *old = parent->nsproxy;
    struct nsproxy *new = child->nsproxy;
    __u64 flags = parent->real_cred->user_ns != child->real_cred->user_ns ? CLONE_NEWUSER : 0;

    if (old == new)
        return flags;
    flags |= old->mnt_ns != new->mnt_ns ? CLONE_NEWNS : 0;
    flags |= old->cgroup_ns != new->cgroup_ns ? CLONE_NEWCGROUP : 0;
    flags |= old->uts_ns != new->uts_ns ? CLONE_NEWUTS : 0;
    flags |= old->ipc_ns != new->ipc_ns ? CLONE_NEWIPC : 0;
    flags |= old->pid_ns_for_children != new->pid_ns_for_children ? CLONE_NEWPID : 0;
    return flags | (old->net_ns != new->net_ns ? CLONE_NEWNET : 0);
}
