#include "collector/daemon/self_test.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "collector/base/clock.h"
#include "collector/base/files.h"
#include "collector/daemon/policy.h"

enum {
    CHILD_SECONDS = 30
};

const char *const canary_names[CANARY_COUNT] = {
#define X(symbol, name, kind) name,
    CANARIES(X)
#undef X
};

static void act_in_child(const struct hierarchy *hierarchy, const char *cgroup, const char *folder,
                         int report)
{
    uint64_t done = 0;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(CHILD_SECONDS);
    if (chdir(folder) == 0 && cgroup_write(hierarchy, cgroup, "cgroup.procs", "0") == 0)
        done = CANARY_BIT(CANARY_CGROUP_ATTACH) | canary_act();
    _exit(write(report, &done, sizeof(done)) != sizeof(done));
}

static uint64_t act(const struct instance *instance, const char *cgroup)
{
    const struct hierarchy *hierarchy = &instance->hierarchy;
    uint64_t done = CANARY_BIT(CANARY_CGROUP_MKDIR);
    uint64_t by_child = 0;
    char folder[PATH_MAX];
    int ends[2];

    if (cgroup_write(hierarchy, cgroup, "cgroup.freeze", "1") == 0 &&
        cgroup_write(hierarchy, cgroup, "cgroup.freeze", "0") == 0)
        done |= CANARY_BIT(CANARY_CGROUP_FREEZE) | CANARY_BIT(CANARY_CGROUP_THAW);
    if (files_path(folder, "%s/self-test", instance->dir) < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return done;
    files_remove_tree(folder);
    mkdir(folder, 0700);
    pid_t child = fork();

    if (child == 0)
        act_in_child(hierarchy, cgroup, folder, ends[1]);
    close(ends[1]);
    if (child > 0 && waitpid(child, NULL, 0) > 0 && read(ends[0], &by_child, sizeof(by_child)) > 0)
        done |= by_child;
    close(ends[0]);
    files_remove_tree(folder);
    return done;
}

static uint64_t look_in_ring(const struct ring *ring, uint64_t position, uint64_t cgroup_id)
{
    uint64_t proved = 0;

    for (uint64_t end = ring_end(ring); position < end;) {
        struct text record;
        uint64_t next = ring_read(ring, position, &record);

        if (next == position)
            clock_sleep(MILLISECOND);
        else if (record.length &&
                 ((const struct record_head *)record.data)->actor.cgroup_id == cgroup_id)
            proved |= canary_proved_by(record);
        position = next;
    }
    return proved;
}

/* With no slot for the test, or no room in the ring, a missing record proves nothing. */
static bool was_crowded_out(const struct shared *shared, uint64_t turned_away, uint64_t cgroup_id)
{
    for (size_t i = 0; i < SLOT_COUNT; i++) {
        const struct slot *slot = &shared->slots[i];

        if (slot->cgroup_id != cgroup_id)
            continue;
        for (size_t kind = 0; kind < KIND_LIMIT; kind++) {
            if (slot->lost[kind])
                return true;
        }
        return false;
    }
    return shared->control.turned_away != turned_away;
}

struct self_test self_test_run(const struct instance *instance, struct capture *capture)
{
    const struct hierarchy *hierarchy = &instance->hierarchy;
    uint64_t turned_away = capture->shared->control.turned_away;
    char cgroup[PATH_MAX];

    files_path(cgroup, "%s/" SELF_TEST_CGROUP, instance->cgroup);
    cgroup_destroy(hierarchy, cgroup);
    uint64_t start = ring_end(&capture->ring);

    if (mkdirat(hierarchy->descriptor, cgroup_relative(cgroup), 0755) < 0)
        return (struct self_test){0};
    uint64_t id = cgroup_id(hierarchy, cgroup);
    uint64_t done = act(instance, cgroup);

    if (cgroup_destroy(hierarchy, cgroup))
        done |= CANARY_BIT(CANARY_CGROUP_RMDIR);
    uint64_t passed = look_in_ring(&capture->ring, start, id);

    return (struct self_test){
        passed, was_crowded_out(capture->shared, turned_away, id) ? 0 : done & ~passed};
}

void self_test_name(uint64_t canaries, char *names, size_t size)
{
    struct buffer list = {0};

    for (int canary = 0; canary < CANARY_COUNT; canary++) {
        if (canaries & CANARY_BIT(canary))
            buffer_printf(&list, "%s%s", list.length ? "," : "", canary_names[canary]);
    }
    text_copy(names, size, buffer_text(&list));
    buffer_free(&list);
}
