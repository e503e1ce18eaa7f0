/* The thread that delivers every session to one sink. Shippers share nothing, so none waits. */
#pragma once

#include "exporters/sinks/sink.h"

struct shipper;

/*
 * Opens the sink and its cursors, while the process may still be root. It fails only over the
 * cursors: a sink that cannot be opened gets a shipper that reports the cause and the lag.
 */
int shipper_open(const char *dir, const struct sink_config *config, const struct sink_host *host,
                 struct shipper **shipper, struct error *error);

/* `dir` is the state folder as it is reached now; borrowed. */
int shipper_start(struct shipper *shipper, const char *dir, struct error *error);

/* Asks it to deliver what it can within two seconds, to save its cursors, and to end. */
void shipper_stop(struct shipper *shipper);

/* Waits for that, and frees it. False, with nothing freed, if the wall clock passes `deadline`. */
bool shipper_finish(struct shipper *shipper, int64_t deadline);
