/* The wrapped jobs that are using this node's GPUs now, from the quota files. */
#ifndef VRAMCAP_NODE_H
#define VRAMCAP_NODE_H

#include "core/quota/quota_file.h"
#include "util/alloc.h"

/* One job on one GPU. */
struct node_job {
    uid_t uid;
    char user[33];
    uint64_t key;
    char name[JOB_NAME_MAX + 1];
    char command[16];
    struct uuid uuid;
    unsigned processes;
    uint64_t charged;
    uint64_t peak;
    uint64_t limits[SOURCE_SCOPES];
    bool observes;
    uint64_t refusals;
};

struct node_jobs {
    LIST(struct node_job) list; /* by user, job and GPU */
};

/* Everyone's for root, else the caller's own. False, after a message, if they cannot be read. */
bool node_read(const char *state_dir, struct node_jobs *jobs);

#endif
