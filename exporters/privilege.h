/* How the exporter gives up root. */
#pragma once

#include <sys/types.h>

#include "collector/config/config.h"

struct identity {
    uid_t uid;
    gid_t gid;
};

/* Who it will be: the settings' export user, or whoever started it if that is not root. */
int privilege_choose(const struct config *config, struct identity *identity, struct error *error);

/*
 * Enters `dir`, which is "." from then on: the folders above it may be closed to the new user. Then
 * becomes that user, with the group of `dir` unless that is root's, for good, and arranges for
 * SIGTERM when `parent` ends. There must be no other thread yet.
 */
int privilege_drop(const struct identity *identity, const char *dir, pid_t parent,
                   struct error *error);
