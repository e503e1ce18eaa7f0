#include "collector/capture/probe.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/klog.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "collector/base/files.h"

static const char *const models[] = {"none", "voluntary", "full", "lazy"};

int probe_privilege(struct error *error)
{
    if (geteuid() != 0)
        return error_set(error, EPERM, "recording needs root, to load BPF programs; use sudo");
    return 0;
}

int probe_kernel(struct error *error)
{
    struct utsname system;
    char *rest;

    uname(&system);
    long major = strtol(system.release, &rest, 10);
    long minor = strtol(rest + (*rest == '.'), NULL, 10);

    if (major < 6 || (major == 6 && minor < 1))
        return error_set(error, ENOTSUP, "this is Linux %s; boot 6.1 or later", system.release);
    char magic[2];
    int types = open("/sys/kernel/btf/vmlinux", O_RDONLY | O_CLOEXEC);
    bool has_types = types >= 0 && read(types, magic, sizeof(magic)) == sizeof(magic);

    files_close(&types);
    if (!has_types)
        return error_set(error, ENOTSUP,
                         "the kernel's BTF is not at /sys/kernel/btf/vmlinux; mount sysfs, or boot "
                         "a kernel built with CONFIG_DEBUG_INFO_BTF=y");
    return 0;
}

/* The model whose name follows `before` in `text`, or NULL. */
static const char *model_after(struct text text, const char *before)
{
    const char *found = NULL;
    struct buffer wanted = {0};

    for (size_t i = 0; i < ARRAY_LENGTH(models); i++) {
        wanted.length = 0;
        buffer_printf(&wanted, "%s%s", before, models[i]);
        if (text_contains(text, buffer_string(&wanted)))
            found = models[i];
    }
    buffer_free(&wanted);
    return found;
}

static const char *model_in_file(const char *path, const char *before, struct buffer *scratch)
{
    if (files_read(AT_FDCWD, path, 1 << 20, scratch) < 0)
        return NULL;
    return model_after(buffer_text(scratch), before);
}

static const char *model_in_boot_log(struct buffer *scratch)
{
    enum {
        READ_ALL = 3,
        ROOM = 1 << 20
    };

    scratch->length = 0;
    int length = klogctl(READ_ALL, buffer_reserve(scratch, ROOM), ROOM);

    return length > 0
               ? model_after((struct text){scratch->data, (size_t)length}, "Dynamic Preempt: ")
               : NULL;
}

static const char *model_in_build_options(const char *release, struct buffer *scratch)
{
    char path[PATH_MAX];

    if (files_path(path, "/boot/config-%s", release) < 0 ||
        files_read(AT_FDCWD, path, 1 << 20, scratch) < 0)
        return NULL;
    if (text_contains(buffer_text(scratch), "\nCONFIG_PREEMPT_NONE=y"))
        return "none";
    return text_contains(buffer_text(scratch), "\nCONFIG_PREEMPT_VOLUNTARY=y") ? "voluntary"
                                                                               : "full";
}

/* The kernel has no one place that tells, so these go from the most current to the least. */
const char *probe_preemption(void)
{
    struct utsname system;
    struct buffer scratch = {0};

    uname(&system);
    if (!strstr(system.version, "PREEMPT_DYNAMIC"))
        return strstr(system.version, "PREEMPT") ? "full" : "none";
    const char *model = model_in_file("/sys/kernel/debug/sched/preempt", "(", &scratch)
                            ?: model_in_file("/proc/cmdline", "preempt=", &scratch)
                            ?: model_in_boot_log(&scratch)
                            ?: model_in_build_options(system.release, &scratch);

    buffer_free(&scratch);
    return model ?: "unknown";
}

bool probe_preemption_is_safe(const char *model)
{
    return strcmp(model, "none") == 0 || strcmp(model, "voluntary") == 0;
}
