/* The `export` setting. */
#pragma once

#include "collector/config/setting.h"

void sinks_read(struct setting list, struct config *config);
