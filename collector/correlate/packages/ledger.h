/*
 * One session's packages between their signs and their events. It lives in the collector and
 * touches no file: it asks a helper, one request at a time. Times are monotonic.
 */
#pragma once

#include "collector/correlate/inspector/message.h"
#include "collector/correlate/packages/manager.h"

struct ledger;

/* Makes the ledger at the first sign, if `*ledger` is NULL. Returns whether it needs tending. */
bool ledger_observe(struct ledger **ledger, const struct event *event,
                    const struct lineage *lineage, const struct whereabouts *where,
                    struct arena *arena);

/* After ledger_observe, for a stored event: strikes out what the session file already has. */
void ledger_recall(struct ledger *ledger, const struct event *event);

/* Accepts NULL. */
void ledger_free(struct ledger *ledger);

/* Only between requests. Tidies up, and returns when the next request or tidying is due. */
int64_t ledger_tend(struct ledger *ledger, int64_t now, struct event_sink sink);

/* Writes the body of the request that is due. Its answer goes to ledger_hear, or ledger_fail. */
void ledger_request(struct ledger *ledger, int64_t now, struct buffer *body);
void ledger_hear(struct ledger *ledger, const struct message *message, struct event_sink sink);
void ledger_fail(struct ledger *ledger, struct event_sink sink);

/* Declares every install that is still to be read as a gap. */
void ledger_give_up(struct ledger *ledger, struct event_sink sink);

bool ledger_is_empty(const struct ledger *ledger);
bool ledger_is_busy(const struct ledger *ledger);

/* A package manager is at work, or its work is still to be read. Accepts NULL. */
bool ledger_needs_root(const struct ledger *ledger);
