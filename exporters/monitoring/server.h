/* A small HTTP server for /metrics and /healthz. A slow or silent client holds up no other. */
#pragma once

#include "collector/config/config.h"

/*
 * Serves at the settings' `metrics` address, if there is one, until `stop` is readable. While the
 * port is taken it says so once, and keeps trying.
 */
void server_run(const char *dir, const struct config *config, int stop);
