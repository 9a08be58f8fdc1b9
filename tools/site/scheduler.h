/* The scheduler job that we are in, and what it requested. */
#ifndef VRAMCAP_SCHEDULER_H
#define VRAMCAP_SCHEDULER_H

#include "site/policy.h"

/* On this node, in bytes; 0 where nothing was requested. */
struct scheduled {
    uint64_t gpu;
    uint64_t host;
};

/* Each scheduler has a file that defines one of these, and a row in scheduler.c. */
struct scheduler {
    const char *title;
    const char *word; /* for --site */
    const char *job_variable;
    const char *queue_variable;
    const char *task_variable; /* set in each task that a job starts; null if there is none */
    bool has_soft_limits;
    bool takes_raw_exports; /* its prolog takes the rest of an export line as it is, unquoted */
    /* Null outside a job. It is fit for a folder, and each array task and restart has its own. */
    const char *(*job_name)(void);
    bool (*ask)(const struct policy *policy, struct scheduled *request);
};

extern const struct scheduler scheduler_slurm, scheduler_grid_engine;

struct scheduler_job {
    const struct scheduler *scheduler; /* null outside a job */
    const char *name;
    const char *queue;
};

struct scheduler_job scheduler_identify(void);
bool scheduler_is_in_task(const struct scheduler_job *job);

/* Null if no scheduler has this word. */
const struct scheduler *scheduler_named(const char *word);

/* Unsets the variables by which this process would seem to be in another scheduler's job. */
void scheduler_forget_others(const struct scheduler *own);

/* Asks once for each job and node, and keeps the answer in `state_dir`. False if there is none. */
bool scheduler_request(const struct scheduler_job *job, const struct policy *policy,
                       const char *state_dir, struct scheduled *request);

/* The variable if it is all digits, or null. */
const char *scheduler_number(const char *variable);

/* What a client of the scheduler printed; null if it failed or took too long. */
char *scheduler_run(const struct policy *policy, const char *const *command);

#endif
