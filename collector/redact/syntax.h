/* Secrets that their surroundings give away: flags, assignments, headers and URLs. */
#pragma once

#include "collector/redact/names.h"
#include "collector/redact/spans.h"

enum text_role {
    ROLE_SCRIPT,   /* a shell may read it: a command line, or free text */
    ROLE_ARGUMENT, /* one argument, with no quoting left */
    ROLE_PATH,     /* no value reaches past a slash */
};

/* What the words so far say about those to come. All zeroes at the start of a command. */
struct syntax {
    enum secrecy expected; /* the next word is a value of that secrecy, */
    bool expects_login;    /* or USER:PASSWORD */
    unsigned habits;       /* of the programs and subcommands that were named */
};

/* Give it each argument of a command in turn, with one `syntax`. Linear in the text. */
void syntax_find(struct syntax *syntax, struct text text, enum text_role role, struct spans *found);
