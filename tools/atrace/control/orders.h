/* The commands that do one thing to one session, and are recorded with who and why. */
#pragma once

#include "tools/atrace/command.h"

extern const struct flag order_flags[];

struct order {
    const char *verb;
    const char *done;     /* what to tell the user */
    bool needs_no_daemon; /* it is about stored sessions, so a private daemon will do */
};

int order_give(const struct invocation *invocation, struct order order);
