#include "core/compact/host_lifetimes.h"

#include "core/base/util.h"

struct task {
    struct entry entry;
    struct birth first;
    struct birth last;
    struct host_peaks peaks;
};

static void note_host_peaks(struct host_peaks *peaks, const struct log_host *sample, uint64_t index)
{
    const uint64_t figures[HOST_FIGURES] = {
        sample->virtual_size, sample->virtual_peak, sample->resident_peak, sample->reserved,
        sample->proportional, sample->swapped,      sample->pinned,        sample->used};
    for (int i = 0; i < HOST_FIGURES; i++) {
        if (figures[i] >= peaks->values[i]) {
            peaks->values[i] = figures[i];
            peaks->indexes[i] = index;
        }
    }
}

static void rank_host_peaks(struct plan *plan, const struct host_peaks *peaks, unsigned rank)
{
    for (int i = 0; i < HOST_FIGURES; i++)
        plan_raise(plan, peaks->indexes[i], rank, PLAN_SIZE_OF(log_host));
}

bool host_lifetimes_sample(struct host_lifetimes *all, struct plan *plan, struct birth now,
                           const struct log_host *sample)
{
    struct task *task =
        table_obtain(&all->tasks, hash_word(sample->pid, sample->start_ticks), sizeof *task);
    if (!task)
        return false;
    plan_raise(plan, task->last.index, plan_rank_between(task->last.time, now.time),
               PLAN_SIZE_OF(log_host));
    task->last = now;
    task->first = task->first.index ? task->first : now;
    note_host_peaks(&task->peaks, sample, now.index);
    note_host_peaks(&all->peaks, sample, now.index);
    return true;
}

/* A process's own figures go only after every checkpoint, and the shortest-lived first. */
static void end_task(struct plan *plan, const struct task *task)
{
    unsigned rank = PLAN_STEP_MAX + 1 + plan_rank_between(task->first.time, task->last.time);
    plan_raise(plan, task->first.index, rank, PLAN_SIZE_OF(log_host));
    plan_raise(plan, task->last.index, rank, PLAN_SIZE_OF(log_host));
    rank_host_peaks(plan, &task->peaks, rank);
}

void host_lifetimes_total(struct host_lifetimes *all, struct plan *plan, struct birth now,
                          const struct log_host_total *total)
{
    if (total->is_stop)
        plan_raise(plan, now.index, PLAN_RANK_MUST, PLAN_SIZE_OF(log_host_total));
    if (total->used >= all->highest_total) {
        all->highest_total = total->used;
        all->highest_total_index = now.index;
    }
}

void host_lifetimes_end_span(struct host_lifetimes *all, struct plan *plan)
{
    plan_raise(plan, all->highest_total_index, PLAN_RANK_MUST, PLAN_SIZE_OF(log_host_total));
    all->highest_total = 0;
}

void host_lifetimes_end(struct host_lifetimes *all, struct plan *plan)
{
    TABLE_EACH(struct task, task, &all->tasks)
        end_task(plan, task);
    table_clear(&all->tasks);
    rank_host_peaks(plan, &all->peaks, PLAN_RANK_MUST);
    host_lifetimes_end_span(all, plan);
}
