/*
 * Where a secret's value ends. Too short leaks its tail; too long lets a sandbox hide a command
 * behind `--password`. Where the two conflict, the command wins.
 */
#pragma once

#include "collector/base/text.h"

struct value_rules {
    bool literal;     /* no shell reads the text, so its punctuation is probably the value's own */
    char open_quote;  /* the quote that the shell is within at this point, or 0 */
    const char *ends; /* further bytes that end a value without quotes */
};

/*
 * The value that `rest` begins with, without its quotes; empty if a variable or a substitution
 * stands there. It looks at most a fixed distance past what it returns.
 */
struct text value_take(struct text rest, struct value_rules rules);

/* Whether a shell ends a word at this byte. */
bool value_breaks_at(char byte);
