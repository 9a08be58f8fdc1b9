/* Findings about the host: host-limit, and address-space. */
#include "diagnosis/findings.h"
#include "replay/host.h"

#define RESERVED_MIN (4 * GIB)

static struct finding *add(struct job *job, const char *kind, uint32_t pid)
{
    static const struct stack no_stack;
    struct finding *finding = alloc_zeroed(sizeof *finding);
    *finding = (struct finding){.kind = kind, .pid = pid, .stack = &no_stack};
    LIST_ADD(job->findings, finding);
    return finding;
}

void find_host_limit(struct job *job)
{
    const struct log_host_total *stop = &job->host.stop;
    const struct task *largest = NULL;
    TABLE_EACH(struct task, task, &job->tasks)
        largest = !largest || task->resident_peak > largest->resident_peak ? task : largest;
    if (!stop->time || !largest)
        return;
    bool is_observed = stop->flags & LOG_FLAG_OBSERVED;
    struct finding *finding = add(job, "host-limit", largest->last.pid);
    finding->text = alloc_text(
        "vramcap %s the job after %s: it used %s of host memory, and its limit was %s. Its "
        "largest process, %s (%u), had up to %s resident.",
        is_observed ? "would have stopped" : "stopped", phrase_duration(stop->time - job->start),
        SIZE_TEXT(stop->used), SIZE_TEXT(stop->limit), largest->last.name, largest->last.pid,
        SIZE_TEXT(largest->resident_peak));
    finding->advice = "Request more host memory, or use fewer data loaders.";
    FINDING_EVIDENCE(finding, "used", stop->used);
    FINDING_EVIDENCE(finding, "limit", stop->limit);
}

static const char *calls_of(const struct process *process)
{
    const char *text = NULL;
    LIST_EACH(call, process->reservations)
        text = alloc_text("%s%s %s by %s", text ? text : "", text ? "," : "",
                          SIZE_TEXT(call->value), call->name);
    return text ? alloc_text(" (%s)", text + 1) : "";
}

static void find_failed_start(struct job *job)
{
    LIST_EACH(process, job->processes) {
        if (!(*process)->start_failure)
            continue;
        struct finding *finding = add(job, "address-space", (*process)->reader.header.pid);
        finding->text = (*process)->start_failure;
        finding->advice =
            "Run it once with no such limit, and the report will say how much it needs.";
        return;
    }
}

void find_address_space(struct job *job)
{
    const struct process *widest = NULL;
    const struct task *task = NULL;
    LIST_EACH(process, job->processes) {
        const struct task *own = host_task_of(*process);
        if (own && own->reserved_peak >= RESERVED_MIN &&
            own->reserved_peak / 4 >= own->resident_peak &&
            (!task || own->virtual_peak > task->virtual_peak)) {
            widest = *process;
            task = own;
        }
    }
    if (!task) {
        find_failed_start(job);
        return;
    }
    uint64_t h_vmem = round_up(add_u64(task->virtual_peak, task->virtual_peak / 20), GIB);
    uint64_t real = max_u64(job->host.used_peak, task->resident_peak);
    real = round_up(add_u64(real, real / 4), 256 * MIB);
    struct finding *finding = add(job, "address-space", task->last.pid);
    finding->text = alloc_text(
        "The process really used %s of host memory, but had %s of address space. Of that, %s "
        "was only reserved%s.",
        SIZE_TEXT(task->resident_peak), SIZE_TEXT(task->virtual_peak),
        SIZE_TEXT(task->reserved_peak), calls_of(widest));
    finding->advice = alloc_text("Request %s as resident memory (h_rss, s_vmem or --mem). As "
                                 "h_vmem or ulimit -v, it needs %s.",
                                 phrase_flag_size(real), phrase_flag_size(h_vmem));
    FINDING_EVIDENCE(finding, "virtual", task->virtual_peak);
    FINDING_EVIDENCE(finding, "resident", task->resident_peak);
    FINDING_EVIDENCE(finding, "reserved", task->reserved_peak);
    FINDING_EVIDENCE(finding, "request_resident", real);
    FINDING_EVIDENCE(finding, "request_h_vmem", h_vmem);
}
