/* The smallest program that a spawn can run. */
#include "tests/programs/noop.c" // NOLINT(bugprone-suspicious-include)
