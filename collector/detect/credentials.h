/* What a sensitive file is, and which programs have business with it. */
#pragma once

#include "collector/event/lineage.h"

/* Such as "SSH key"; "sensitive file" for a path that only the settings name. */
const char *credentials_kind(struct text path);

/* Whether it is the file's own tool reading it, as npm reads .npmrc. `program` may be NULL. */
bool credentials_read_is_routine(struct text path, const struct program *program);

/* Whether files like it are often a project's own settings or test data, and no secret. */
bool credentials_are_settings(struct text path);
