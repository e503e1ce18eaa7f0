#include "collector/correlate/boundary.h"

#include <linux/bpf.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/ptrace.h>
#include <sys/socket.h>

struct flag_name {
    uint64_t flag;
    const char *name;
};

static const char *const call_names[CALL_COUNT] = {
    [CALL_MOUNT] = "mount",
    [CALL_UMOUNT] = "umount",
    [CALL_UNSHARE] = "unshare",
    [CALL_SETNS] = "setns",
    [CALL_PTRACE] = "ptrace",
    [CALL_BPF] = "bpf",
    [CALL_MODULE_LOAD] = "module_load",
    [CALL_RAW_SOCKET] = "raw_socket",
    [CALL_SETUID] = "setuid",
};

static const struct flag_name namespaces[] = {
    {CLONE_NEWUSER, "user"},     {CLONE_NEWNS, "mount"},  {CLONE_NEWNET, "net"},
    {CLONE_NEWPID, "pid"},       {CLONE_NEWIPC, "ipc"},   {CLONE_NEWUTS, "uts"},
    {CLONE_NEWCGROUP, "cgroup"}, {CLONE_NEWTIME, "time"}, {0},
};

static const struct flag_name mount_flags[] = {
    {MS_BIND, "bind"},       {MS_MOVE, "move"},   {MS_REMOUNT, "remount"}, {MS_RDONLY, "ro"},
    {MS_PRIVATE, "private"}, {MS_SLAVE, "slave"}, {MS_SHARED, "shared"},   {0},
};

static struct text add_flags(struct text words, uint64_t flags, const struct flag_name *names,
                             struct arena *arena)
{
    for (; names->name; names++) {
        if (flags & names->flag)
            words = arena_printf(arena, "%.*s%s%s", (int)words.length, words.data,
                                 words.length ? "," : "", names->name);
    }
    return words;
}

static struct text bpf_command(uint32_t command, struct arena *arena)
{
    switch (command) {
    case BPF_MAP_CREATE:
        return TEXT("map_create");
    case BPF_PROG_LOAD:
        return TEXT("prog_load");
    case BPF_PROG_ATTACH:
        return TEXT("prog_attach");
    case BPF_LINK_CREATE:
        return TEXT("link_create");
    case BPF_OBJ_GET:
        return TEXT("obj_get");
    default:
        return arena_printf(arena, "command %u", command);
    }
}

static struct text detail_of(const struct boundary_record *record, struct text filesystem,
                             struct arena *arena)
{
    uint32_t first = (uint32_t)record->first;

    switch (record->call) {
    case CALL_MOUNT:
        /* Old programs put a magic number in the upper half. A bind mount's type is ignored. */
        if ((first & MS_MGC_MSK) == MS_MGC_VAL)
            first &= 0xffff;
        return add_flags(first & MS_BIND ? TEXT("") : filesystem, first, mount_flags, arena);
    case CALL_UNSHARE:
    case CALL_SETNS:
        return add_flags(TEXT(""), first, namespaces, arena);
    case CALL_PTRACE:
        return first == PTRACE_TRACEME
                   ? TEXT("traceme")
                   : arena_printf(arena, "attach to pid %d", (int)record->second);
    case CALL_BPF:
        return bpf_command(first, arena);
    case CALL_RAW_SOCKET:
        return text_of(first == AF_PACKET ? "packet" : first == AF_INET ? "ipv4" : "ipv6");
    case CALL_SETUID:
        if (record->head.error)
            return arena_printf(arena, "to %d", (int)first);
        return arena_printf(arena, "uid %u, euid %u", record->head.actor.uid,
                            (unsigned)record->second);
    default:
        return TEXT("");
    }
}

bool boundary_describe(const struct boundary_record *record, struct text filesystem,
                       struct event *event, struct arena *arena)
{
    if (record->call >= CALL_COUNT)
        return false;
    struct text detail = detail_of(record, filesystem, arena);

    event_set_string(event, FIELD_CALL, call_names[record->call]);
    if (detail.length)
        event_set_text(event, FIELD_DETAIL, detail);
    return true;
}
