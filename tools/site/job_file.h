/* What a node remembers of a scheduler's job, in a private file of the state folder: the answer, so
 * that the scheduler is asked once, and what the epilog needs for the job's record. */
#ifndef VRAMCAP_JOB_FILE_H
#define VRAMCAP_JOB_FILE_H

#include "core/quota/tally.h"
#include "site/scheduler.h"

struct job_file {
    struct tally tally;
    uint64_t run;
    uint64_t question; /* the hash of the policy's part in it */
    uint64_t asked;    /* this and `start` are nanoseconds since 1970 */
    bool is_known;
    struct scheduled request;
    uint64_t card; /* the size of a whole GPU that it has, or 0 */
    uint64_t start;
    char name[JOB_NAME_MAX + 1];
    char cluster[64];
    char queue[64];
    char account[64];
    char log_dir[1024]; /* empty for none */
};

struct job_question {
    const struct scheduler_job *job;
    const struct subject *subject;
    const struct policy *policy;
    const struct settings *settings;
    const char *step; /* null for the whole job */
};

/* Fills in `file`, asking the scheduler if nobody has. Returns its path, or null if it could not be
 * kept. */
const char *job_file_obtain(struct job_file *file, const struct job_question *question);

/* Reads the file of the job with that key, and removes it. False if there is none. */
bool job_file_take(struct job_file *file, const char *state_dir, const char *key);

/* All of a user's refusals on this node. False if none were ever counted. */
bool job_file_totals(struct tally *totals, const char *state_dir, uid_t user);

#endif
