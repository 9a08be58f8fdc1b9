/* Follows the lives in a log, for plan.c: once to find the instants, and once to rank them. */
#ifndef VRAMCAP_LIVES_H
#define VRAMCAP_LIVES_H

#include "record/plan.h"

enum {
    LIVES_RANKS = PLAN_RANK_MUST + 1
};

/* While `plan->ranks` is null, this sets `count`, `until`, `step` and the GPUs' instants. After
 * that it sets the ranks and highs, and adds the size of the records of each rank to `bytes`. */
bool lives_follow(struct plan *plan, struct scan *scan, const struct plan_limits *limits,
                  uint64_t bytes[LIVES_RANKS]);

#endif
