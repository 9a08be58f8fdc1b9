/* What NVML says of a GPU: who holds how much, and which of them this process might be. */
#ifndef VRAMCAP_SURVEY_H
#define VRAMCAP_SURVEY_H

#include "charge/device.h"

#define SURVEY_UNKNOWN UINT64_MAX

enum {
    SURVEY_CANDIDATES = 32
};

struct survey {
    nvmlProcessInfo_v1_t *processes; /* null if NVML would not list them */
    unsigned count;
    uint64_t used;   /* on the whole card, or SURVEY_UNKNOWN */
    bool is_starved; /* NVML could not be asked, for lack of host memory or descriptors */
};

/* The PIDs, as NVML gives them, of which one is ours. */
struct identity {
    unsigned pids[SURVEY_CANDIDATES];
    unsigned count;
};

/* It calls the dynamic loader the first time, so hold no lock. */
void survey_take(struct survey *survey, const struct device *device);
void survey_free(struct survey *survey);

/* From surveys before and after our first context was made. */
void survey_identify(struct identity *identity, const struct survey *before,
                     const struct survey *after);

/* Drops candidates that cannot be a process that holds at least `resident` bytes. */
void survey_narrow(struct identity *identity, const struct survey *survey, uint64_t resident);

/* The smallest of the candidates' figures, which is never more than ours; or SURVEY_UNKNOWN. */
uint64_t survey_figure(const struct identity *identity, const struct survey *survey);

/* Whether it is certain that no other process's memory changed between two surveys. */
bool survey_others_stood_still(const struct identity *identity, const struct survey *before,
                               const struct survey *after);

#endif
