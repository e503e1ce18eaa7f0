/* The exporter as a service: a shipper for each sink, and the metrics. */
#pragma once

#include "collector/config/config.h"

/* Whether the settings would work, as far as that can be told with no network and no change. */
int service_check(const struct config *config, struct error *error);

/* Gives up root, and runs until SIGTERM or SIGINT. `rotator` is that of base/rotation.h, or -1. */
int service_run(const struct config *config, const char *dir, int rotator, struct error *error);
