/* atrace: finds the command, and runs it. */
#include <sodium.h>
#include <stdio.h>
#include <string.h>

#include "collector/base/error.h"
#include "collector/base/suggest.h"
#include "tools/atrace/help.h"

static const struct command *find_command(const char *name)
{
    struct suggestion nearest = {.typed = name};

    for (const struct command *const *command = commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        suggestion_offer(&nearest, (*command)->name);
    }
    if (nearest.best)
        log_line("no command '%s'; did you mean '%s'?", name, nearest.best);
    else
        log_line("no command '%s' (see 'atrace --help')", name);
    return NULL;
}

/* The command's name may follow --dir and --config. */
static int find_command_word(int argc, char **argv)
{
    int index = 1;

    while (index < argc &&
           (strncmp(argv[index], "--dir", 5) == 0 || strncmp(argv[index], "--config", 8) == 0))
        index += strchr(argv[index], '=') ? 1 : 2;
    return index;
}

static int dispatch(int argc, char **argv)
{
    static struct invocation invocation;
    int index = find_command_word(argc, argv);
    const char *word = index < argc ? argv[index] : "--help";
    bool wants_help = !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");

    if (strcmp(word, "--version") == 0) {
        puts("atrace " ATRACE_VERSION);
        return 0;
    }
    if (wants_help && index + 1 >= argc) {
        help_print_overview();
        return index < argc ? 0 : EXIT_USAGE;
    }
    const struct command *command = find_command(wants_help ? argv[index + 1] : word);

    if (!command)
        return EXIT_USAGE;
    memmove(argv + 2, argv + 1, (size_t)(index - 1) * sizeof(*argv));
    if (!wants_help && invocation_parse(&invocation, command, argc - 2, argv + 2))
        return EXIT_USAGE;
    if (wants_help || invocation_flag(&invocation, "help")) {
        help_print_command(command);
        return 0;
    }
    return command->run(&invocation);
}

int main(int argc, char **argv)
{
    if (sodium_init() < 0)
        return command_failed("cannot start libsodium");
    int status = dispatch(argc, argv);

    if ((fflush(stdout) != 0 || ferror(stdout)) && status == 0)
        return command_failed("cannot write the output");
    return status;
}
