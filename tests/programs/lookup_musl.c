/* The same look-up through musl. */
#include "tests/programs/lookup.c" // NOLINT(bugprone-suspicious-include)
