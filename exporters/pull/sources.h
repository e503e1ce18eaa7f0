/* Where `atrace pull` gets its messages. Each hands them all to the rebuild, with a progress bar.
 */
#pragma once

#include "collector/config/config.h"
#include "exporters/pull/rebuild.h"

/* Every partition, up to where it ended at the start. It joins no group and commits nothing. */
int source_read_topic(const struct sink_config *config, struct rebuild *rebuild,
                      struct error *error);

/* What a file sink wrote, gzipped or not. */
int source_read_file(const char *path, struct rebuild *rebuild, struct error *error);
