/* The CLI's help, on standard output. */
#pragma once

#include "tools/atrace/command.h"

extern const char *const command_group_titles[GROUP_COUNT];

void help_print_overview(void);
void help_print_command(const struct command *command);
