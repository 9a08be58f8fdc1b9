/* The host samples' part in lifetimes.c. A sample lives until the next one of its process. */
#ifndef VRAMCAP_LIFETIMES_HOST_H
#define VRAMCAP_LIFETIMES_HOST_H

#include "core/base/table.h"
#include "core/compact/plan.h"

enum {
    HOST_FIGURES = 8
};

/* The samples that hold the peaks of a process, or of all. */
struct host_peaks {
    uint64_t values[HOST_FIGURES];
    uint64_t indexes[HOST_FIGURES];
};

/* A zeroed one has seen nothing. */
struct host_lifetimes {
    struct table tasks;
    struct host_peaks peaks;
    uint64_t highest_total; /* in this span */
    uint64_t highest_total_index;
};

/* False if memory ran out. */
bool host_lifetimes_sample(struct host_lifetimes *all, struct plan *plan, struct birth now,
                           const struct log_host *sample);
void host_lifetimes_total(struct host_lifetimes *all, struct plan *plan, struct birth now,
                          const struct log_host_total *total);
void host_lifetimes_end_span(struct host_lifetimes *all, struct plan *plan);
void host_lifetimes_end(struct host_lifetimes *all, struct plan *plan);

#endif
