/* Slurm: a count-only GRES in bytes, or shards. Slurm holds jobs to their host memory itself. */
#include "core/base/size.h"
#include "site/scheduler.h"

#define NODES_LINE "\n     Nodes="

/* In a list such as "gpu:a100:2(IDX:0-1),gpu_mem(CNT:4294967296),shard:10(IDX:0)". */
static uint64_t count_of(const char *list, const char *name)
{
    size_t length = strlen(name);
    for (const char *at = list; (at = strstr(at, name)); at += length) {
        if ((at != list && at[-1] != ',') || !at[length] || !strchr(":(", at[length]))
            continue;
        const char *end = at + strcspn(at, "(,");
        if (text_starts(end, "(CNT:"))
            return strtoull(end + strlen("(CNT:"), NULL, 10);
        while (end > at && end[-1] != ':')
            end--;
        return strtoull(end, NULL, 10);
    }
    return 0;
}

static uint64_t bytes_in(const struct policy *policy, const char *line)
{
    const char *list = strstr(line, " GRES=");
    if (!list)
        return 0;
    list += strlen(" GRES=");
    uint64_t bytes = count_of(list, policy_text(policy, POLICY_GPU_RESOURCE, "gpu_mem"));
    struct size shard;
    size_parse(span_of(policy_text(policy, POLICY_SHARD_SIZE, "none")), &shard);
    uint64_t shards = shard.bytes == SIZE_NONE ? 0 : mul_u64(count_of(list, "shard"), shard.bytes);
    return bytes && shards ? min_u64(bytes, shards) : bytes + shards;
}

static bool names_this_node(const struct policy *policy, const char *line)
{
    const char *node = getenv("SLURMD_NODENAME");
    const char *nodes = alloc_text("%.*s", (int)strcspn(line, " "), line);
    if (!node || !strpbrk(nodes, "[,"))
        return !node || strcmp(nodes, node) == 0;
    char *names =
        scheduler_run(policy, (const char *[]){"scontrol", "show", "hostnames", nodes, NULL});
    bool is_named = !names || strstr(alloc_text("\n%s", names), alloc_text("\n%s\n", node));
    free(names);
    return is_named;
}

/* The smallest wins, so a job name that imitates such a line gains nothing. */
static bool ask(const struct policy *policy, struct scheduled *request)
{
    char *text = scheduler_run(
        policy, (const char *[]){"scontrol", "show", "job", "-d", getenv("SLURM_JOB_ID"), NULL});
    const char *at = text ? strstr(text, NODES_LINE) : NULL;
    bool is_known = at != NULL;
    for (; at; at = strstr(at, NODES_LINE)) {
        at += strlen(NODES_LINE);
        const char *line = alloc_text("%.*s", (int)strcspn(at, "\n"), at);
        uint64_t bytes = bytes_in(policy, line);
        if (bytes && (!request->gpu || bytes < request->gpu) && names_this_node(policy, line))
            request->gpu = bytes;
    }
    free(text);
    return is_known;
}

static const char *job_name(void)
{
    const char *id = scheduler_number("SLURM_JOB_ID");
    const char *array = scheduler_number("SLURM_ARRAY_JOB_ID");
    const char *task = scheduler_number("SLURM_ARRAY_TASK_ID");
    const char *restarts = scheduler_number("SLURM_RESTART_COUNT");
    if (!id)
        return NULL;
    const char *name =
        array && task ? alloc_text("slurm-%s_%s", array, task) : alloc_text("slurm-%s", id);
    if (restarts && strcmp(restarts, "0") != 0)
        name = alloc_text("%s-restart%s", name, restarts);
    return name;
}

const struct scheduler scheduler_slurm = {
    .title = "Slurm",
    .word = "slurm",
    .job_variable = "SLURM_JOB_ID",
    .queue_variable = "SLURM_JOB_PARTITION",
    .task_variable = "SLURM_STEP_ID",
    .takes_raw_exports = true,
    .job_name = job_name,
    .ask = ask,
};
