/* Fork, exec, exit, and death by the OOM killer. */
#pragma once

#include "bpf/boundary.h"
#include "bpf/lifecycle.h"

/* An entry under a new process's id is one whose exit the kernel did not let us see. */
static __always_inline void forget_stale(struct task_struct *child)
{
    struct member *stale = member_of(child->tgid);

    if (stale && stale->actor.id != process_id(child)) {
        __u32 index = stale->actor.slot;

        if (member_remove(child->tgid))
            session_release(index);
    }
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    if (child->pid != child->tgid)
        return 0;
    struct member *forker = member_of(parent->tgid);

    forget_stale(child);
    if (!forker) {
        int index = session_of_task(child);

        note_whereabouts(child);
        if (index >= 0)
            session_admit(index, EVENT_PROCESS_FORK, child, 0);
        return 0;
    }
    struct member joiner = {.actor = forker->actor};

    joiner.actor.parent_id = forker->actor.id;
    struct member *member = member_add(&joiner, child);

    if (!member)
        return 0;
    if (!emit_bare(&member->actor, EVENT_PROCESS_FORK))
        member_knows_program(member, false);
    __u64 namespaces = new_namespaces(parent, child);

    if (namespaces)
        boundary_emit(&forker->actor, CALL_UNSHARE, namespaces, 0, 0);
    /* CLONE_INTO_CGROUP moves the child without the attach tracepoint. */
    if (child->cgroups->dfl_cgrp != parent->cgroups->dfl_cgrp &&
        session_of_task(child) != member->actor.slot)
        session_report_leave(member, child->cgroups->dfl_cgrp);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task, int old_pid, struct linux_binprm *binary)
{
    struct member *member = member_of(task->tgid);

    if (!member)
        return 0;
    /* runc runs a copy of itself by descriptor. Runtimes run a sandbox's program by its path. */
    if (!binary->fdpath)
        member->actor.flags &= ~ACTOR_SETUP;
    member_read_uids(member, task);
    member_knows_program(member, true);
    struct draft *draft = program_begin(&member->actor, EVENT_PROCESS_EXEC, task);

    if (draft) {
        struct program_record *record = (void *)&draft->head;

        record->filename = add_string(draft, binary->filename, true);
        record->environment_length = task->mm->env_end - task->mm->env_start;
        program_identify(record, task->mm->exe_file);
        if (is_first_run(record))
            ONCE(shared.control.wake_at) = 0;
    }
    member_knows_program(member, program_finish(draft));
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(on_exit, struct task_struct *task)
{
    struct signal_struct *signal = task->signal;
    struct member *member = signal->live.counter == 0 ? member_of(task->tgid) : NULL;

    if (!member)
        return 0;
    struct exit_record record = {
        .head = {.kind = EVENT_PROCESS_EXIT, .actor = member->actor},
        .duration = bpf_ktime_get_boot_ns() - task->group_leader->start_boottime,
        .status = signal->flags & SIGNAL_GROUP_EXIT ? signal->group_exit_code : task->exit_code,
    };

    if (member_remove(task->tgid)) {
        emit(&record.head, sizeof(record));
        session_release(record.head.actor.slot);
    }
    return 0;
}

static __always_inline struct mem_cgroup *memory_cgroup_of(struct task_struct *task)
{
    if (!bpf_core_enum_value_exists(enum cgroup_subsys_id, memory_cgrp_id))
        return NULL;
    return (void *)read_word((char *)BPF_CORE_READ(task, cgroups) +
                             bpf_core_field_offset(struct css_set, subsys) +
                             bpf_core_enum_value(enum cgroup_subsys_id, memory_cgrp_id) * 8);
}

/* The tracepoint also fires for a task that was dying anyway. Only a real kill is counted. */
static __always_inline bool is_new_kill(struct slot *slot, struct mem_cgroup *group)
{
    __u64 kills = read_word(
        (char *)group + bpf_core_field_offset(struct mem_cgroup, memory_events_local) +
        bpf_core_enum_value(enum memcg_memory_event, MEMCG_OOM_KILL) * sizeof(atomic_long_t));
    __u64 before = slot->last_oom_kill;

    slot->last_oom_kill = (__u64)group + kills;
    return kills && before != slot->last_oom_kill;
}

/* Of the limits above the victim, the one with the least room is the one that was hit. */
static __always_inline void find_limit(struct oom_record *record, struct mem_cgroup *group)
{
    const __u64 unlimited = 1ULL << 46;
    struct page_counter *counter = (void *)group + bpf_core_field_offset(struct mem_cgroup, memory);
    __s64 least_room = (__s64)unlimited;

    for (int depth = 0; depth < 10 && counter; depth++) {
        __u64 limit = BPF_CORE_READ(counter, max);
        __u64 used = BPF_CORE_READ(counter, usage.counter);

        if ((__s64)(limit - used) < least_room) {
            least_room = (__s64)(limit - used);
            record->limit_pages = limit;
            record->used_pages = used;
        }
        counter = BPF_CORE_READ(counter, parent);
    }
}

/* Untyped, because older kernels pass the victim's pid and newer ones its task. */
SEC("raw_tp/mark_victim")
int BPF_PROG(on_oom, __u64 victim)
{
    struct task_struct *task = victim >> 32 ? (void *)victim : NULL;
    struct member *member = member_of(task ? BPF_CORE_READ(task, tgid) : (int)victim);

    if (!member || (task && BPF_CORE_READ(task, signal, group_exit_code) != SIGKILL))
        return 0;
    struct oom_record record = {.head = {.kind = EVENT_LIMIT_OOM, .actor = member->actor}};
    struct mem_cgroup *group = task ? memory_cgroup_of(task) : NULL;

    if (group && !is_new_kill(slot_at(member->actor.slot), group))
        return 0;
    if (group)
        find_limit(&record, group);
    emit(&record.head, sizeof(record));
    return 0;
}
