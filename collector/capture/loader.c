#include "collector/capture/loader.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "collector/base/clock.h"
#include "collector/base/files.h"
#include "collector/capture/pins.h"
#include "schemas/shared.h"

/* The analyser takes it that nothing in a system header frees memory, unless told again here. */
#ifdef __clang_analyzer__
void destroy_skeleton(struct bpf_object_skeleton *skeleton);
#define bpf_object__destroy_skeleton destroy_skeleton
#endif

#include "isolate.skel.h"
#include "recorder.skel.h"

/* libbpf's first warning names the cause; the rest follow from it. */
static char first_warning[400];

__attribute__((format(printf, 2, 0))) static int hear_libbpf(enum libbpf_print_level level,
                                                             const char *format, va_list arguments)
{
    if (level != LIBBPF_WARN)
        return 0;
    if (getenv("ATRACE_BPF_LOG"))
        return vfprintf(stderr, format, arguments);
    if (!first_warning[0]) {
        (void)vsnprintf(first_warning, sizeof(first_warning), format, arguments);
        first_warning[strcspn(first_warning, "\n")] = '\0';
    }
    return 0;
}

static int refused(struct error *error, int result)
{
    return error_set(error, -result,
                     "the kernel refused the BPF programs: %s (%s); ATRACE_BPF_LOG=1 shows more",
                     strerror(-result), first_warning);
}

void loader_identify(const struct config *config, uint8_t build[32])
{
    uint64_t choices[4] = {config->sensor, config->ring_size, SHARED_LAYOUT, sizeof(struct shared)};
    size_t size;
    const void *object = recorder_bpf__elf_bytes(&size);

    crypto_generichash(build, 32, object, size, (const uint8_t *)choices, sizeof(choices));
}

static bool has_prefix(const struct bpf_program *program, const char *prefix)
{
    return text_starts_with(text_of(bpf_program__name(program)), prefix);
}

static bool kernel_has_hook(const struct btf *kernel, const struct bpf_program *program)
{
    const char *target = strchr(bpf_program__section_name(program), '/') + 1;
    char name[PATH_MAX];

    if (bpf_program__expected_attach_type(program) != BPF_TRACE_RAW_TP)
        return btf__find_by_name_kind(kernel, target, BTF_KIND_FUNC) > 0;
    return files_path(name, "btf_trace_%s", target) == 0 &&
           btf__find_by_name_kind(kernel, name, BTF_KIND_TYPEDEF) > 0;
}

static int choose_programs(struct recorder_bpf *object, enum sensor sensor, struct error *error)
{
    struct btf *kernel = btf__load_vmlinux_btf();
    struct bpf_program *program;
    int result = 0;

    if (!kernel)
        return error_from_errno(error, "cannot read the kernel's BTF");
    object->rodata->kernel_can_cast =
        btf__find_by_name_kind(kernel, "bpf_rdonly_cast", BTF_KIND_FUNC) > 0;
    bpf_object__for_each_program(program, object->obj)
    {
        bool optional = has_prefix(program, "syscall_io_uring") ||
                        text_ends_with(text_of(bpf_program__name(program)), "_32");
        bool wanted = !has_prefix(program, sensor == SENSOR_VFS ? "syscall_" : "vfs_");

        if (wanted && (optional || has_prefix(program, "vfs_")) &&
            !kernel_has_hook(kernel, program)) {
            wanted = false;
            if (!optional && result == 0)
                result = error_set(error, ENOTSUP, "this kernel has no %s to attach to",
                                   bpf_program__section_name(program));
        }
        bpf_program__set_autoload(program, wanted);
    }
    btf__free(kernel);
    return result;
}

static void set_up_control(struct control *control, const struct load_choices *choices)
{
    control->layout = SHARED_LAYOUT;
    control->ring_size = choices->ring_size;
    control->id_salt = choices->id_salt;
    control->sensor = choices->sensor;
    control->next_flow = (uint64_t)clock_wall();
    memcpy(control->build, choices->build, sizeof(control->build));
    randombytes_buf(&control->ring_id, sizeof(control->ring_id));
}

static int pin_and_attach(const char *folder, const struct bpf_program *program)
{
    const char *name = bpf_program__name(program);
    const char *tracepoint = NULL;
    int result = pins_add(folder, "programs", name, bpf_program__fd(program));

    if (bpf_program__type(program) == BPF_PROG_TYPE_RAW_TRACEPOINT)
        tracepoint = strchr(bpf_program__section_name(program), '/') + 1;
    else if (bpf_program__type(program) != BPF_PROG_TYPE_TRACING || has_prefix(program, "adopt_"))
        return result;
    return result
               ?: pins_add_link(folder, name,
                                bpf_raw_tracepoint_open(tracepoint, bpf_program__fd(program)));
}

static int pin_all(const char *folder, struct recorder_bpf *object, struct error *error)
{
    struct bpf_program *program;
    int result = pins_add(folder, "maps", "shared", bpf_map__fd(object->maps.bss))
                     ?: pins_add(folder, "maps", "ring", bpf_map__fd(object->maps.ring))
                     ?: pins_add(folder, "maps", "members", bpf_map__fd(object->maps.members));

    if (result < 0)
        return error_set(error, -result, "cannot pin in %s: %s", folder, strerror(-result));
    bpf_object__for_each_program(program, object->obj)
    {
        result = bpf_program__autoload(program) ? pin_and_attach(folder, program) : 0;
        if (result < 0)
            return error_set(error, -result, "the kernel refused to attach %s: %s",
                             bpf_program__section_name(program), strerror(-result));
    }
    return 0;
}

int loader_install(const char *folder, const struct load_choices *choices, struct error *error)
{
    first_warning[0] = '\0';
    libbpf_set_print(hear_libbpf);
    struct recorder_bpf *object = recorder_bpf__open();

    if (!object)
        return refused(error, -errno);
    int result = choose_programs(object, choices->sensor, error);

    if (result == 0) {
        bpf_map__set_max_entries(object->maps.ring, (uint32_t)choices->ring_size);
        set_up_control(&object->bss->shared.control, choices);
        result = recorder_bpf__load(object);
        result = result < 0 ? refused(error, result) : pin_all(folder, object, error);
    }
    recorder_bpf__destroy(object);
    return result;
}

static void name_isolation(char name[PATH_MAX], uint64_t id, int number)
{
    files_path(name, "isolate-%" PRIu64 "-%d", id, number);
}

int loader_isolate(const char *folder, int cgroup, uint64_t id, struct error *error)
{
    first_warning[0] = '\0';
    libbpf_set_print(hear_libbpf);
    struct isolate_bpf *object = isolate_bpf__open_and_load();
    struct bpf_program *program;
    char name[PATH_MAX];
    int number = 0;
    int result = 0;

    if (!object)
        return refused(error, -errno);
    bpf_object__for_each_program(program, object->obj)
    {
        name_isolation(name, id, number++);
        if (result == 0 || result == -EEXIST)
            result =
                pins_add_link(folder, name,
                              bpf_link_create(bpf_program__fd(program), cgroup,
                                              bpf_program__expected_attach_type(program), NULL));
    }
    isolate_bpf__destroy(object);
    if (result == 0 || result == -EEXIST)
        return 0;
    loader_reconnect(folder, id);
    return error_set(error, -result, "cannot attach to the sandbox's cgroup: %s",
                     strerror(-result));
}

bool loader_reconnect(const char *folder, uint64_t id)
{
    char name[PATH_MAX];

    for (int number = 0;; number++) {
        name_isolation(name, id, number);
        int link = pins_open(folder, "links", name);

        if (link < 0)
            return number > 0;
        files_close(&link);
        pins_drop_link(folder, name);
    }
}
