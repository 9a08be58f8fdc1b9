#include "replay/replay.h"

#include <inttypes.h>

#include "core/base/message.h"
#include "core/base/text.h"
#include "replay/events.h"
#include "replay/holdings.h"
#include "replay/host.h"
#include "replay/queue.h"
#include "replay/summary.h"
#include "util/progress.h"

struct clock {
    struct entry entry; /* the key is the hash of a boot ID */
    uint64_t offset;
};

/* From the monotonic clock to the wall clock. All the logs of a machine get one offset, so that a
 * wall clock that was set between two starts cannot reorder their events. */
static uint64_t clock_offset(struct table *clocks, const struct log_header *header)
{
    bool is_new;
    struct clock *clock = alloc_entry(
        clocks, hash_text(hash_text(0, header->host), header->boot_id), sizeof *clock, &is_new);
    if (is_new)
        clock->offset = header->wall_time - header->time;
    return clock->offset;
}

static void apply(struct process *process)
{
    if (!event_apply(process, &process->next))
        reader_stop(&process->reader, READER_DAMAGED);
}

void replay_end_log(struct process *process)
{
    if (process->ending != ENDING_UNRECORDED)
        holdings_drop_process(process);
    else
        host_note_silence(process);
    for (int i = 0; i < LOG_GPU_MAX && !process->is_gone; i++)
        if (process->usages[i])
            LIST_ADD(process->usages[i]->card->silent, process);
}

static void note_end_of_log(struct process *process)
{
    const struct reader *reader = &process->reader;
    if (reader->state != READER_WHOLE)
        job_note(process->job,
                 "The log %s is %s at byte %" PRIu64 ". This report covers what "
                 "comes before that.",
                 text_file_name(reader->path), reader->state == READER_CUT ? "cut off" : "damaged",
                 reader->offset);
    replay_end_log(process);
}

/* Applies records that have no time, up to the next one that has. */
static bool advance(struct process *process)
{
    while (reader_next(&process->reader, &process->next)) {
        if (log_has_time(process->next.type))
            return true;
        apply(process);
    }
    note_end_of_log(process);
    return false;
}

static void reach_chosen_time(struct job *job)
{
    job->time_generation = 1;
    job->all_generation++;
}

static void show_progress(const struct queue *queue, uint64_t bytes)
{
    uint64_t left = 0;
    LIST_EACH(process, queue->list)
        left += sub_u64((*process)->reader.size, (*process)->reader.offset);
    progress_show("reading the logs", sub_u64(bytes, left), bytes);
}

static void play(struct job *job, struct queue *queue, uint64_t bytes)
{
    queue_sort(queue);
    for (uint64_t played = 0; queue->list.count; played++) {
        if (played % 65536 == 0)
            show_progress(queue, bytes);
        struct process *process = queue->list.items[0];
        process->last = process->due;
        if (!job->time_generation && sub_u64(process->last, job->start) > job->chosen_time)
            reach_chosen_time(job);
        job->now = process->last;
        job->end = max_u64(job->end, process->last);
        apply(process);
        queue_move_on(queue, advance(process));
    }
    reach_chosen_time(job);
}

/* Of a log and its copies, the longest is kept. */
static struct paths without_copies(const struct paths *logs)
{
    struct original {
        struct entry entry;
        size_t index;
        uint64_t size;
    };
    struct table originals = {0};
    struct paths kept = {0};
    LIST_EACH(path, logs->list) {
        struct reader reader;
        bool is_log = !reader_open(&reader, *path);
        reader_stop(&reader, READER_WHOLE);
        free(reader.spool);
        bool is_new;
        struct original *original = alloc_entry(
            &originals,
            is_log ? hash_bytes(0, &reader.header, sizeof reader.header) : hash_text(0, *path),
            sizeof *original, &is_new);
        if (is_new) {
            original->index = kept.list.count;
            LIST_ADD(kept.list, *path);
        } else if (reader.size > original->size && original->index < kept.list.count) {
            kept.list.items[original->index] = *path;
        }
        original->size = max_u64(original->size, reader.size);
    }
    table_clear(&originals);
    return kept;
}

static struct process *open_process(struct job *job, const char *path, struct table *clocks)
{
    struct process *process = alloc_zeroed(sizeof *process);
    const char *why = reader_open_latest(&process->reader, path);
    if (why) {
        job_note(job, "Cannot read %s: %s.", path, why);
        free(process);
        return NULL;
    }
    process->job = job;
    process->sources = alloc_zeroed(sizeof *process->sources);
    process->stacks.symbols = &job->symbols;
    process->job_name = process->folder = "";
    process->ranks = (struct log_rank){LOG_NO_RANK, LOG_NO_RANK};
    process->clock_offset = clock_offset(clocks, &process->reader.header);
    process->start = process->last = process->reader.header.time + process->clock_offset;
    job->start = min_u64(job->start, process->start);
    job->end = max_u64(job->end, process->start);
    if (process->reader.header.role == LOG_ROLE_LAUNCHER)
        LIST_ADD(job->launchers, process);
    else
        LIST_ADD(job->processes, process);
    return process;
}

bool replay_job(struct job *job, const struct paths *logs)
{
    struct table clocks = {0};
    struct queue queue = {0};
    uint64_t bytes = 0;
    job->start = UINT64_MAX;
    struct paths kept = without_copies(logs);
    LIST_EACH(path, kept.list) {
        struct process *process = open_process(job, *path, &clocks);
        if (process && advance(process)) {
            LIST_ADD(queue.list, process);
            bytes += process->reader.size;
        }
    }
    table_clear(&clocks);
    free(kept.list.items);
    if (!job->processes.count && !job->launchers.count) {
        LIST_EACH(note, job->notes)
            message("%s", *note);
        return false;
    }
    progress_begin(bytes);
    play(job, &queue, bytes);
    free(queue.list.items);
    summary_complete(job);
    progress_end();
    return true;
}
