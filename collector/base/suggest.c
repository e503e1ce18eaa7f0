#include "collector/base/suggest.h"

#include <ctype.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>

enum {
    LONGEST_WORD = 40
};

static unsigned smaller(unsigned a, unsigned b)
{
    return a < b ? a : b;
}

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Edit distance, where swapping two neighbours is one edit. */
static unsigned distance_between(const char *a, const char *b)
{
    unsigned cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};
    unsigned rows = (unsigned)strlen(a);
    unsigned columns = (unsigned)strlen(b);

    if (rows > LONGEST_WORD || columns > LONGEST_WORD)
        return UINT_MAX;
    for (unsigned i = 0; i <= rows; i++) {
        for (unsigned j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            cost[i][j] = smaller(smaller(cost[i - 1][j], cost[i][j - 1]) + 1,
                                 cost[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                cost[i][j] = smaller(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *known)
{
    unsigned distance = distance_between(suggestion->typed, known);

    if (distance <= (strlen(known) > 4 ? 2U : 1U) &&
        (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = known;
        suggestion->distance = distance;
    }
}
