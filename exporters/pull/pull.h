/* The work of `atrace pull`. It lives in the exporter because the CLI does not link librdkafka. */
#pragma once

#include "collector/config/config.h"

/*
 * Rebuilds sessions in `dir` from `files` (NULL follows the last) and from the settings' Kafka
 * sinks of format journal, and prints a summary. It fails if any session is in doubt.
 */
int pull_run(const struct config *config, char *const *files, const char *dir, struct error *error);
