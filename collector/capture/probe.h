/* What this kernel and this process allow. */
#pragma once

#include <stdbool.h>

#include "collector/base/error.h"

/* Each fails with the cause and the remedy. */
int probe_privilege(struct error *error);
int probe_kernel(struct error *error);

/* none, voluntary, full or lazy; or unknown. */
const char *probe_preemption(void);

/* With that preemption model, the kernel never skips a fentry or fexit program. */
bool probe_preemption_is_safe(const char *model);
