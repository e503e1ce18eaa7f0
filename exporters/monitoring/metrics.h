/* The collector's and the sinks' figures, read from the state folder, for a monitoring system. */
#pragma once

#include "collector/base/buffer.h"
#include "collector/config/config.h"

/* Prometheus's text format. */
void metrics_add(struct buffer *out, const char *dir, const struct config *config);

/* Appends a line for each thing that is wrong. True if there is none. */
bool metrics_check_health(struct buffer *out, const char *dir, const struct config *config);
