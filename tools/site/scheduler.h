/* The scheduler job that we are in, and what it requested. */
#ifndef VRAMCAP_SCHEDULER_H
#define VRAMCAP_SCHEDULER_H

#include "site/policy.h"

/* On this node, in bytes; 0 where nothing was requested. */
struct scheduled {
    uint64_t gpu;
    uint64_t host;
};

struct scheduler_job {
    const char *scheduler; /* null outside a job */
    const char *name;      /* fit for a folder; each array task and restart has its own */
    const char *queue;
    bool has_soft_limits;
    bool (*ask)(const struct policy *policy, struct scheduled *request);
};

struct scheduler_job scheduler_identify(void);

/* Asks once for each job and node, and keeps the answer in `state_dir`. False if there is none. */
bool scheduler_request(const struct scheduler_job *job, const struct policy *policy,
                       const char *state_dir, struct scheduled *request);

/* For each scheduler's own file. */
bool slurm_identify(struct scheduler_job *job);
bool grid_engine_identify(struct scheduler_job *job);

/* The variable if it is all digits, or null. */
const char *scheduler_number(const char *variable);

/* What a client of the scheduler printed; null if it failed or took too long. */
char *scheduler_run(const struct policy *policy, const char *const *command);

#endif
