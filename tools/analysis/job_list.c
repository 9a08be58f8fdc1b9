#include "analysis/job_list.h"

#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/base/message.h"
#include "replay/phrase.h"
#include "replay/replay.h"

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

/* In a child, so that memory does not grow with the number of jobs. */
static bool read_job(const char *folder, struct job_row *row)
{
    int ends[2];
    pid_t child = pipe(ends) == 0 ? fork() : -1;
    if (child == 0) {
        static struct job job = {.skips_names = true};
        struct paths logs = {0};
        if (!locate_logs(folder, &logs) || !replay_job(&job, &logs))
            _exit(EXIT_FAILURE);
        *row = row_of(&job);
        _exit(write(ends[1], row, sizeof *row) < 0);
    }
    if (child < 0)
        return false;
    close(ends[1]);
    bool is_read = read(ends[0], row, sizeof *row) == sizeof *row;
    close(ends[0]);
    waitpid(child, NULL, 0);
    return is_read;
}

bool job_list_add(struct job_rows *rows, const char *folder)
{
    struct paths jobs = {0};
    bool is_read = locate_jobs(folder, &jobs);
    LIST_EACH(path, jobs.list) {
        struct job_row row;
        if (read_job(*path, &row))
            LIST_ADD(rows->list, row);
        else
            is_read = false;
        free(*path);
    }
    free(jobs.list.items);
    return is_read;
}
