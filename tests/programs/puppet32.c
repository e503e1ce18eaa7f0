/* The puppet as a static 32-bit program. */
#include "tests/programs/puppet.c" // NOLINT(bugprone-suspicious-include)
