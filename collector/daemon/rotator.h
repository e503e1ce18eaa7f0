/*
 * Rotates the file sinks for an exporter that may not write to their folders. It is a thread that
 * lives until the exporter is gone, and it touches only the paths that the settings name.
 */
#pragma once

#include "collector/config/config.h"

/*
 * Returns the exporter's end of a socket (close-on-exec), or a negative errno. Pass it on as
 * --rotator-fd and close it. Nothing of `config` is kept.
 */
int rotator_start(const struct config *config);
