/* What the workload programs share: a table of verbs, and stopping at the first call that fails. */
#pragma once

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

struct verb {
    const char *name;
    const char *usage;
    int argument_count; /* the least */
    void (*run)(char **arguments);
};

static inline long checked(long result, const char *call)
{
    if (result < 0)
        err(1, "%s", call);
    return result;
}

#define CHECK(call) ({ (__typeof__(call))checked((call), #call); })

static inline long number(const char *text)
{
    char *end;
    long value = strtol(text, &end, 10);

    if (end == text || *end)
        errx(2, "not a number: %s", text);
    return value;
}

/* Waits for that child, or for any if `pid` is -1. */
static inline void reap(pid_t pid)
{
    int status;

    CHECK(waitpid(pid, &status, 0));
    if (status != 0)
        errx(1, "a child ended with wait status %#x", status);
}

/* `verbs` ends with an empty entry. */
static inline int run_verb(const struct verb *verbs, int argc, char **argv)
{
    for (const struct verb *verb = verbs; verb->name && argc > 1; verb++) {
        if (strcmp(verb->name, argv[1]) == 0 && argc - 2 >= verb->argument_count) {
            verb->run(argv + 2);
            return 0;
        }
    }
    for (const struct verb *verb = verbs; verb->name; verb++)
        fprintf(stderr, "usage: %s %s %s\n", argv[0], verb->name, verb->usage);
    return 2;
}
