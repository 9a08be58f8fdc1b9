/* What a graph does to memory when it runs, read from its nodes. */
#ifndef VRAMCAP_GRAPH_PLAN_H
#define VRAMCAP_GRAPH_PLAN_H

#include "driver/driver.h"

struct graph_step {
    uint64_t address;
    uint64_t bytes; /* 0 for the free of a block that was made outside the graph */
    CUdevice ordinal;
    bool outlives; /* the graph does not free it */
};

struct graph_plan {
    struct graph_step *steps; /* from malloc, by ascending address */
    size_t count;
};

/* False if host memory ran out. */
bool graph_plan_read(struct graph_plan *plan, CUgraph graph);

/* The memory that it needs on one GPU. Blocks whose lives do not overlap are given the same
 * addresses, so this is the size of the union of their ranges. */
uint64_t graph_plan_need(const struct graph_plan *plan, CUdevice ordinal);

#endif
