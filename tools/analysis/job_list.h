/* One row for each of many jobs. */
#ifndef VRAMCAP_JOB_LIST_H
#define VRAMCAP_JOB_LIST_H

#include "read/locate.h"
#include "replay/job.h"

/* Sizes are for the job's fullest GPU, and LOG_NO_LIMIT where there was no limit. */
struct job_row {
    char name[128];
    char command[256];
    uint32_t uid;
    enum ending ending;
    uint64_t start;
    uint64_t duration;
    uint64_t gpus;
    uint64_t requested;
    uint64_t peak;
    uint64_t refusals;
    uint64_t observed_refusals;
    uint64_t host_requested;
    uint64_t host_peak;
};

struct job_rows {
    LIST(struct job_row) list;
};

/* Adds each job in `folder`. False, after a message, if the folder or a job cannot be read. */
bool job_list_add(struct job_rows *rows, const char *folder);

#endif
