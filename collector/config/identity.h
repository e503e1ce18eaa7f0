/* Who the exporter runs as. */
#pragma once

#include <sys/types.h>

#include "collector/config/config.h"

/* Above the users that Debian and systemd hand out, and below `nobody`. */
enum {
    EXPORT_NAMELESS_ID = 65521
};

/*
 * The ids of `export_user`; without that setting, of the user `atrace`, else EXPORT_NAMELESS_ID.
 * -ENOENT if there is no such user; -EPERM if it is root or `nobody`, or has root's group.
 */
int config_export_identity(const struct config *config, uid_t *uid, gid_t *gid);
