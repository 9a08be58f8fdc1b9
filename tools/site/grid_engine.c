/* Grid Engine. A job's requests are in neither its environment nor the spool, so qstat is asked;
 * whether one is for each slot or for the job shows only in the list of complexes. */
#include <stdio.h>
#include <unistd.h>

#include "core/base/proc.h"
#include "core/base/text.h"
#include "site/scheduler.h"

#define HOSTFILE_MAX MIB

/* Lower-case units are decimal, and upper-case ones binary. */
static uint64_t memory_value(const char *text)
{
    static const char units[] = "kmgtKMGT";
    char *end;
    double value = strtod(text, &end);
    const char *unit = *end ? strchr(units, *end) : NULL;
    for (ptrdiff_t i = 0; unit && i <= (unit - units) % 4; i++)
        value *= unit - units < 4 ? 1000 : 1024;
    return value > 0 && value < 1e18 ? (uint64_t)value : 0;
}

/* Users' text in the document is escaped, so it cannot imitate these tags. -1 if none is requested.
 */
static int64_t requested(const char *document, const char *name)
{
    const char *list = strstr(document, "<JB_hard_resource_list>");
    const char *end = list ? strstr(list, "</JB_hard_resource_list>") : NULL;
    const char *entry = end ? strstr(list, alloc_text("<CE_name>%s</CE_name>", name)) : NULL;
    const char *value = entry ? strstr(entry, "<CE_doubleval>") : NULL;
    return value && value < end ? (int64_t)memory_value(value + strlen("<CE_doubleval>")) : -1;
}

static bool is_this_host(const char *name)
{
    char own[256] = "";
    gethostname(own, sizeof own - 1);
    size_t length = strcspn(own, ".");
    return strcspn(name, ". ") == length && strncasecmp(name, own, length) == 0;
}

static uint64_t slots_here(void)
{
    const char *path = getenv("PE_HOSTFILE");
    const char *all = scheduler_number("NSLOTS");
    char *text = alloc_zeroed(HOSTFILE_MAX);
    uint64_t slots = 0;
    if (path)
        proc_read(path, text, HOSTFILE_MAX);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
        if (strchr(line, ' ') && is_this_host(line))
            slots += strtoull(strchr(line, ' '), NULL, 10);
    free(text);
    return max_u64(slots ? slots : all ? strtoull(all, NULL, 10) : 1, 1);
}

/* Grid Engine multiplies its own memory limits by the slots, consumable or not. */
static uint64_t bytes_of(const char *document, const char *complexes, struct span wanted,
                         bool is_limit)
{
    for (struct span rest = span_of(complexes); rest.start;) {
        struct span line = span_next(&rest, "\n");
        char name[128];
        char shortcut[128];
        char consumable[16];
        char usual[64];
        if (sscanf(alloc_span(line), "%127s %127s %*s %*s %*s %15s %63s", name, shortcut,
                   consumable, usual) != 4)
            continue;
        const char *typed = alloc_span(wanted);
        if (strcmp(typed, name) != 0 && strcmp(typed, shortcut) != 0)
            continue;
        bool is_plain = strcmp(consumable, "NO") == 0;
        int64_t value = requested(document, name);
        uint64_t bytes = value >= 0 ? (uint64_t)value : is_plain ? 0 : memory_value(usual);
        bool is_per_slot = strcmp(consumable, "YES") == 0 || (is_plain && is_limit);
        return mul_u64(bytes, is_per_slot ? slots_here() : 1);
    }
    return 0;
}

static bool ask(const struct policy *policy, struct scheduled *request)
{
    char *document =
        scheduler_run(policy, (const char *[]){"qstat", "-j", getenv("JOB_ID"), "-xml", NULL});
    char *complexes = document && strstr(document, "<JB_job_number>")
                          ? scheduler_run(policy, (const char *[]){"qconf", "-sc", NULL})
                          : NULL;
    bool is_known = complexes != NULL;
    if (is_known) {
        request->gpu =
            bytes_of(document, complexes,
                     span_of(policy_text(policy, POLICY_GPU_RESOURCE, "gpu_mem")), false);
        /* mem_free is often only a hint for placement, so a site must opt in to killing by it. */
        struct span rest = span_of(policy_text(policy, POLICY_HOST_RESOURCES, "h_rss"));
        while (rest.start && !request->host)
            request->host = bytes_of(document, complexes, span_next(&rest, ", "), true);
    }
    free(document);
    free(complexes);
    return is_known;
}

static const char *job_name(void)
{
    const char *id = scheduler_number("JOB_ID");
    const char *task = scheduler_number("SGE_TASK_ID");
    const char *restarted = scheduler_number("RESTARTED");
    if (!id || !getenv("SGE_TASK_ID"))
        return NULL;
    return alloc_text("sge-%s%s%s%s", id, task ? "." : "", task ? task : "",
                      restarted && strcmp(restarted, "0") != 0 ? "-restarted" : "");
}

const struct scheduler scheduler_grid_engine = {
    .title = "Grid Engine",
    .word = "grid-engine",
    .job_variable = "JOB_ID",
    .queue_variable = "QUEUE",
    .has_soft_limits = true,
    .job_name = job_name,
    .ask = ask,
};
