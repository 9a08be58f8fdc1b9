/* Follows the lifetimes of the blocks in a log, for plan.c: once to find the instants, and once to
 * rank them. */
#ifndef VRAMCAP_LIFETIMES_H
#define VRAMCAP_LIFETIMES_H

#include "core/compact/plan.h"

/* While `plan->ranks` is null, this sets `count`, `until`, `step` and the GPUs' instants. After
 * that it sets the ranks and highs. */
bool lifetimes_follow(struct plan *plan, struct scan *scan, const struct plan_limits *limits);

#endif
