/* `atrace doctor`: loads the programs apart from any running daemon, and reports what they prove.
 */
#pragma once

#include "collector/config/config.h"

/* Prints on standard output. True if this machine can record, and every hook that was tried fired.
 */
bool doctor_examine(const struct config *config);
