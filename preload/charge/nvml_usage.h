/* What NVML says of a GPU: who holds how much, and which of them this process might be. */
#ifndef VRAMCAP_NVML_USAGE_H
#define VRAMCAP_NVML_USAGE_H

#include "charge/device.h"

#define NVML_USAGE_UNKNOWN UINT64_MAX

enum {
    NVML_USAGE_CANDIDATES = 32
};

struct nvml_usage {
    nvmlProcessInfo_v1_t *processes; /* null if NVML would not list them */
    unsigned count;
    uint64_t used;   /* on the whole card, or NVML_USAGE_UNKNOWN */
    bool is_starved; /* NVML could not be asked, for lack of host memory or descriptors */
};

/* The PIDs, as NVML gives them, of which one is ours. */
struct identity {
    unsigned pids[NVML_USAGE_CANDIDATES];
    unsigned count;
};

/* It calls the dynamic loader the first time, so hold no lock. */
void nvml_usage_take(struct nvml_usage *usage, const struct device *device);
void nvml_usage_free(struct nvml_usage *usage);

/* From surveys before and after our first context was made. */
void nvml_usage_identify(struct identity *identity, const struct nvml_usage *before,
                         const struct nvml_usage *after);

/* Drops candidates that cannot be a process that holds at least `resident` bytes. */
void nvml_usage_narrow(struct identity *identity, const struct nvml_usage *usage,
                       uint64_t resident);

/* The smallest of the candidates' figures, which is never more than ours; or NVML_USAGE_UNKNOWN. */
uint64_t nvml_usage_figure(const struct identity *identity, const struct nvml_usage *usage);

/* Whether it is certain that no other process's memory changed between two surveys. */
bool nvml_usage_others_stood_still(const struct identity *identity, const struct nvml_usage *before,
                                   const struct nvml_usage *after);

#endif
