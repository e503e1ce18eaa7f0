#include "tools/atrace/control/orders.h"

static int run(const struct invocation *invocation)
{
    if (invocation_flag(invocation, "release"))
        return order_give(invocation, (struct order){"release", "is no longer held", true});
    return order_give(invocation, (struct order){"hold", "is held", true});
}

const struct command command_hold = {
    .name = "hold",
    .group = GROUP_EVIDENCE,
    .operands = "SESSION",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "keep a session whatever retention says",
    .description = "A held session neither expires nor can be purged.",
    .example = "sudo atrace hold last --reason 'under investigation'",
    .flags = (const struct flag[]){{"release", NULL, "end the hold", 0}, {0}},
    .shared_flags = order_flags,
    .run = run,
};
