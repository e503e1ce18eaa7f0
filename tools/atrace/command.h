/*
 * A command of the CLI. Each is one file, commands/NAME.c, that defines `command_NAME`; the build
 * lists them. Help, man pages and completion all come from these descriptions.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    EXIT_FAILED = 1,
    EXIT_USAGE = 2
};

enum command_group {
    GROUP_RECORD,
    GROUP_INVESTIGATE,
    GROUP_EVIDENCE,
    GROUP_CONTAIN,
    GROUP_COUNT
};

struct flag {
    const char *name;  /* without the dashes; NULL ends a list */
    const char *value; /* what the help calls its value; NULL if it takes none */
    const char *help;
    char letter; /* its short form, or 0 */
};

struct given_flag {
    const struct flag *flag;
    const char *value; /* "" for a flag that takes none */
};

/* A parsed command line. It lasts as long as the process. */
struct invocation {
    const struct command *command;
    char **operands; /* NULL follows the last */
    int operand_count;
    struct given_flag *flags;
    int flag_count;
};

struct command {
    const char *name;
    enum command_group group;
    const char *operands; /* as the usage line shows them; "SESSION" first if it takes one */
    int fewest_operands, most_operands;
    const char *summary;     /* one line, no full stop */
    const char *description; /* whole sentences, in lines of at most 80 columns; or NULL */
    const char *example;
    const struct flag *flags;        /* or NULL; --dir, --config and --help are always there */
    const struct flag *shared_flags; /* or NULL: a list that several commands have in common */
    bool operands_end_flags;         /* what follows the first operand is not ours */
    int (*run)(const struct invocation *invocation); /* returns the exit status */
};

/* Each ends with NULL. */
extern const struct command *const commands[];
extern const struct flag common_flags[];

/* Returns 0, or prints what is wrong and returns EXIT_USAGE. argv excludes the command's name. */
int invocation_parse(struct invocation *invocation, const struct command *command, int argc,
                     char **argv);

/* The last value given for a flag, "" if it takes none, or NULL if it was not given. */
const char *invocation_flag(const struct invocation *invocation, const char *name);

/* Each value of a repeatable flag in turn, then NULL. `*position` starts at 0. */
const char *invocation_next(const struct invocation *invocation, const char *name, int *position);

/* The state folder. If the settings that name it are wrong, it says so and exits. */
const char *invocation_dir(const struct invocation *invocation);

/* Finds the file of the session that the first operand names, `last` without one. 0 or a status. */
int invocation_session(const struct invocation *invocation, char path[PATH_MAX]);

/* Each prints its message on standard error, and returns EXIT_FAILED or EXIT_USAGE. */
int command_failed(const char *format, ...) __attribute__((format(printf, 1, 2)));
int command_misused(const struct invocation *invocation, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
