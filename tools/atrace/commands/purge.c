#include "tools/atrace/control/orders.h"

static int run(const struct invocation *invocation)
{
    return order_give(invocation, (struct order){"purge", "is purged", true});
}

const struct command command_purge = {
    .name = "purge",
    .group = GROUP_EVIDENCE,
    .operands = "SESSION",
    .fewest_operands = 1,
    .most_operands = 1,
    .summary = "delete a session that has ended",
    .description = "The node's session keeps who purged it, why, and how many of its events had\n"
                   "not been exported.",
    .example = "sudo atrace purge 3fa85f64 --reason 'personal data'",
    .shared_flags = order_flags,
    .run = run,
};
