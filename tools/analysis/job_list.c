#include "analysis/job_list.h"

#include <stdio.h>
#include <unistd.h>

#include "core/base/message.h"
#include "replay/phrase.h"
#include "replay/replay.h"
#include "util/child.h"

static struct job_row row_of(const struct job *job)
{
    struct job_row row = {
        .uid = job->lead->reader.header.uid,
        .ending = job->ending,
        .start = job->start,
        .duration = job->end - job->start,
        .gpus = job->cards.count,
        .requested = LOG_NO_LIMIT,
        .host_requested = job->host.limit ? job->host.limit : LOG_NO_LIMIT,
        .host_peak = job->host.used_peak,
    };
    snprintf(row.name, sizeof row.name, "%s", job->name);
    snprintf(row.command, sizeof row.command, "%s", phrase_command(job->lead));
    LIST_EACH(each, job->cards) {
        const struct card *card = *each;
        row.refusals += card->refusals;
        row.observed_refusals += card->observed_refusals;
        if (card->layers[LAYER_DRIVER].bytes >= row.peak) {
            row.peak = card->layers[LAYER_DRIVER].bytes;
            row.requested = card->limits[LOG_SCOPE_JOB] != LOG_NO_LIMIT
                                ? card->limits[LOG_SCOPE_JOB]
                                : card->limits[LOG_SCOPE_PROCESS];
        }
    }
    return row;
}

/* It runs in a child, so that memory does not grow with the number of jobs. */
static int write_row(const void *folder, int output)
{
    struct job job = {.skips_names = true};
    struct paths logs = {0};
    if (!locate_logs(folder, &logs) || !replay_job(&job, &logs))
        return EXIT_FAILURE;
    struct job_row row = row_of(&job);
    return write(output, &row, sizeof row) < 0;
}

bool job_list_add(struct job_rows *rows, const char *folder)
{
    struct paths jobs = {0};
    bool is_read = locate_jobs(folder, &jobs);
    LIST_EACH(path, jobs.list) {
        struct job_row row;
        if (child_run((struct child){write_row, *path, &row, sizeof row, 0}) == 0)
            LIST_ADD(rows->list, row);
        else
            is_read = false;
        free(*path);
    }
    free(jobs.list.items);
    return is_read;
}
