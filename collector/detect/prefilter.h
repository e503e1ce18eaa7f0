/*
 * Picks the few rules that could match an event, at a cost that hardly depends on how many there
 * are. Most rules cannot hold unless one of a few literals stands in some field; those literals
 * are indexed by four of their bytes, and each field is probed once for all of them.
 */
#pragma once

#include "collector/detect/rule.h"

struct prefilter;

/* For the rules that take events of `type`; NULL if there are none. It borrows from `rules`. */
struct prefilter *prefilter_new(const struct rule *rules, size_t count, enum event_type type);
void prefilter_free(struct prefilter *prefilter);

/* Sets `*candidates` to rules' indexes in rising order, valid until the next call. */
size_t prefilter_choose(struct prefilter *prefilter, struct subject *subject,
                        const uint32_t **candidates);
