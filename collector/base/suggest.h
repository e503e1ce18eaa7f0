/* Finds the known word that a mistyped one was meant to be. */
#pragma once

struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing offered is close; borrowed */
    unsigned distance;
};

/* Start with {.typed = word}, and offer each known word in turn. */
void suggestion_offer(struct suggestion *suggestion, const char *known);
