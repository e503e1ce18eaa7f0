/* Prints the CLI's commands as the parts of its man page and completions that list them. */
#include <stdio.h>
#include <string.h>

#include "collector/base/text.h"
#include "tools/atrace/help.h"

static void for_each_flag(const struct flag *flag, void (*print)(const struct flag *flag))
{
    for (; flag && flag->name; flag++)
        print(flag);
}

static void for_all_flags(const struct command *command, void (*print)(const struct flag *flag))
{
    for_each_flag(command->flags, print);
    for_each_flag(command->shared_flags, print);
    for_each_flag(common_flags, print);
}

static const char *operands_of(const struct command *command)
{
    return command->operands ? command->operands : "";
}

/* Prints `text` as whole lines of a man page. */
static void print_roff(const char *text)
{
    for (const char *next = text; *next; next++) {
        if ((next == text || next[-1] == '\n') && *next == '.')
            fputs("\\&", stdout);
        if (*next == '\\')
            fputs("\\e", stdout);
        else if (*next == '-')
            fputs("\\-", stdout);
        else if (*next == '\'')
            fputs("\\(aq", stdout);
        else if (*next == '`')
            fputs("\\(ga", stdout);
        else
            putchar(*next);
    }
    putchar('\n');
}

static void print_man_flag(const struct flag *flag)
{
    printf(".TP\n\\fB");
    if (flag->letter)
        printf("\\-%c, ", flag->letter);
    printf("\\-\\-%s\\fR", flag->name);
    if (flag->value)
        printf(" \\fI%s\\fR", flag->value);
    putchar('\n');
    print_roff(flag->help);
}

static void print_man_command(const struct command *command)
{
    printf(".SS atrace %s ", command->name);
    print_roff(operands_of(command));
    print_roff(command->summary);
    if (command->description) {
        puts(".PP");
        print_roff(command->description);
    }
    for_each_flag(command->flags, print_man_flag);
    for_each_flag(command->shared_flags, print_man_flag);
    puts(".PP\nExample:\n.RS\n.EX");
    print_roff(command->example);
    puts(".EE\n.RE");
}

static void print_man(void)
{
    puts(".SH OPTIONS\nEvery command takes these.");
    for_each_flag(common_flags, print_man_flag);
    for (int group = 0; group < GROUP_COUNT; group++) {
        printf(".SH COMMANDS: %s\n", command_group_titles[group]);
        for (const struct command *const *command = commands; *command; command++) {
            if ((int)(*command)->group == group)
                print_man_command(*command);
        }
    }
}

static void print_bash_flag(const struct flag *flag)
{
    printf(" --%s", flag->name);
}

static void print_bash_valued_flag(const struct flag *flag)
{
    if (!flag->value)
        return;
    printf(" --%s=%s", flag->name, flag->value);
    if (flag->letter)
        printf(" -%c=%s", flag->letter, flag->value);
}

static void print_bash(void)
{
    for (const struct command *const *command = commands; *command; command++) {
        printf("    %s) operands='%s' flags='", (*command)->name, operands_of(*command));
        for_all_flags(*command, print_bash_flag);
        printf("' valued='");
        for_all_flags(*command, print_bash_valued_flag);
        puts(" ' ;;");
    }
    printf("    *) commands='");
    for (const struct command *const *command = commands; *command; command++)
        printf("%s ", (*command)->name);
    puts("help' ;;");
}

/* Prints `text` for use within single quotes, in a specification for _arguments or _describe. */
static void print_zsh_text(const char *text)
{
    for (; *text; text++) {
        if (*text == '\'')
            fputs("'\\'", stdout);
        else if (strchr("[]:\\", *text))
            putchar('\\');
        putchar(*text);
    }
}

static void print_zsh_flag(const struct flag *flag)
{
    printf("\n        '*--%s%s[", flag->name, flag->value ? "=" : "");
    print_zsh_text(flag->help);
    putchar(']');
    if (flag->value) {
        putchar(':');
        print_zsh_text(flag->value);
        printf(":_atrace_value ");
        print_zsh_text(flag->value);
    }
    putchar('\'');
}

static void print_zsh(void)
{
    for (const struct command *const *command = commands; *command; command++) {
        printf("    %s) operands='%s' flags=(", (*command)->name, operands_of(*command));
        for_all_flags(*command, print_zsh_flag);
        puts(") ;;");
    }
    printf("    *) summaries=(");
    for (const struct command *const *command = commands; *command; command++) {
        printf("\n        '%s:", (*command)->name);
        print_zsh_text((*command)->summary);
        putchar('\'');
    }
    puts(") ;;");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*print)(void);
    } forms[] = {{"1", print_man}, {"bash", print_bash}, {"zsh", print_zsh}};

    for (size_t i = 0; argc == 2 && i < ARRAY_LENGTH(forms); i++) {
        if (strcmp(argv[1], forms[i].name) == 0) {
            forms[i].print();
            return fflush(stdout) != 0;
        }
    }
    fputs("usage: commands 1|bash|zsh\n", stderr);
    return EXIT_USAGE;
}
