/* The rows of many jobs, from their records or their logs, and totals of them. */
#ifndef VRAMCAP_JOB_LIST_H
#define VRAMCAP_JOB_LIST_H

#include "analysis/job_row.h"

#define JOB_LIST_SUFFIX ".jsonl"

/* Null or false lets all through. The times are written as a row's start is. */
struct job_filter {
    const char *since;
    const char *before;
    const char *user;
    const char *outcome;
    bool would_be_refused;
};

struct job_rows {
    struct job_filter filter;
    LIST(struct job_row *) list;
    struct table seen;
    unsigned unread; /* files and folders, of which the first few got a message */
};

/* Adds each job in a folder of logs or of records, or in a file of records. With `only_own`, other
 * users' records that are closed to us are not counted as unread. */
void job_list_add(struct job_rows *rows, const char *path, bool only_own);

/* Applies the filter, and sorts by start. */
void job_list_finish(struct job_rows *rows);

/* Replays one job's logs, in a child. False if it has none that can be read. */
bool job_list_replay(struct job_account *account, const char *folder);

struct job_total {
    struct entry entry;
    const char *name;
    uint64_t jobs;
    uint64_t out_of_memory;
    uint64_t unused; /* they requested GPU memory, and used none */
    uint64_t would_be_refused;
    double gib_hours_requested;
    double gib_hours_used;
};

struct job_totals {
    LIST(struct job_total *) list; /* the most requested first */
};

/* `offset` is that of the row's text to group by. */
struct job_totals job_list_total(const struct job_rows *rows, size_t offset);

#endif
