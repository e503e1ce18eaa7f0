#include "collector/daemon/doctor.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "collector/base/files.h"
#include "collector/capture/pins.h"
#include "collector/capture/probe.h"
#include "collector/daemon/install.h"

enum {
    SMALL_RING = 1 << 20,
    LINE_WIDTH = 80,
    LABEL_WIDTH = 12
};

static void report_machine(const struct instance *instance)
{
    char controllers[CGROUP_FILE_SIZE];
    struct utsname system;

    uname(&system);
    cgroup_read(&instance->hierarchy, "/", "cgroup.controllers", controllers);
    controllers[strcspn(controllers, "\n")] = '\0';
    printf("kernel      Linux %s on %s, with BTF; preemption %s\n", system.release, system.machine,
           probe_preemption());
    printf("cgroup v2   at %s; controllers: %s\n", instance->hierarchy.mount,
           controllers[0] ? controllers : "none");
    if (!strstr(controllers, "memory") || !strstr(controllers, "pids"))
        puts("            without memory, cpu and pids here, `run` cannot set those limits");
}

static void report_hooks(const char *label, uint64_t canaries)
{
    int column = canaries ? printf("%-*s", LABEL_WIDTH - 1, label) : 0;

    for (int canary = 0; canaries; canary++) {
        if (!(canaries & CANARY_BIT(canary)))
            continue;
        canaries &= ~CANARY_BIT(canary);
        if (column + (int)strlen(canary_names[canary]) + 2 > LINE_WIDTH)
            column = printf("\n%*s", LABEL_WIDTH - 1, "") - 1;
        column += printf(" %s%s", canary_names[canary], canaries ? "," : "\n");
    }
}

static bool report_capture(const struct installation *installation)
{
    struct self_test test = installation->self_test;
    enum sensor sensor = installation->capture->shared->control.sensor;

    printf("sensor      %s (%s)\n", sensor_names[sensor], installation->why);
    if (sensor == SENSOR_SYSCALL)
        puts("            file work through io_uring is declared as a gap");
    report_hooks("proved", test.passed);
    report_hooks("FAILED", test.failed);
    report_hooks("not tried", (CANARY_BIT(CANARY_COUNT) - 1) & ~test.passed & ~test.failed);
    puts("attached    oom kill (proving it would need a real one)");
    puts(test.failed || !test.passed
             ? "\nSome hooks do not fire: sessions here would say that they are incomplete."
             : "\nThis machine can record.");
    return test.passed && !test.failed;
}

bool doctor_examine(const struct config *config)
{
    static struct instance instance;
    struct installation installation = {0};
    struct config trial = *config;
    struct error error;
    char dir[] = "/tmp/atrace-doctor-XXXXXX";
    bool healthy = false;

    trial.ring_size = SMALL_RING;
    int result = mkdtemp(dir) ? instance_open(&instance, dir, &error)
                              : error_from_errno(&error, "cannot make a folder in /tmp");

    if (result == 0) {
        report_machine(&instance);
        (void)fflush(stdout);
        if (pins_make_private(&error) == 0 &&
            install_prepare(&installation, &instance, &trial, 0, false, &error) == 0)
            healthy = report_capture(&installation);
        else
            result = -1;
        capture_close(installation.capture);
        instance_remove_traces(&instance);
    }
    if (result < 0)
        log_line("this machine cannot record: %s", error.message);
    rmdir(dir);
    return healthy;
}
