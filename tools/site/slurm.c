/* Slurm: shards, whole GPUs, or a count-only GRES in bytes. Slurm holds jobs to their host memory
 * itself. */
#include <unistd.h>

#include "core/base/size.h"
#include "site/scheduler.h"

#define NODES_LINE "\n     Nodes="
#define BILLION 1000000000U

enum {
    COMMENT_ATTEMPTS = 5
};

static char *show(const struct policy *policy, const char *what, const char *which)
{
    return which ? scheduler_run(policy,
                                 (const char *[]){"scontrol", "-d", "show", what, which, NULL})
                 : NULL;
}

/* A job's name comes first, and could imitate a field, so this takes the last. Null if there is
 * none. */
static const char *field_of(const char *text, const char *name, const char *ends)
{
    const char *key = alloc_text(" %s=", name);
    const char *last = NULL;
    for (; text && (text = strstr(text, key)); last = text)
        text += strlen(key);
    return last ? alloc_text("%.*s", (int)strcspn(last, ends), last) : NULL;
}

/* In a list such as "gpu:a100:2(IDX:0-1),gpu_mem(CNT:4294967296),gres/shard=10". Sets `is_garbled`
 * if the name is there with no count. */
static uint64_t count_of(const char *list, const char *name, bool *is_garbled)
{
    size_t length = strlen(name);
    uint64_t sum = 0;
    for (const char *at = list; at && (at = strstr(at, name)); at += length) {
        bool starts_item =
            at == list || at[-1] == ',' || (at - list >= 5 && text_starts(at - 5, "gres"));
        if (!starts_item || !strchr(":(=,", at[length]))
            continue;
        const char *end = at + strcspn(at, "(,");
        const char *count = text_starts(end, "(CNT:") ? end + strlen("(CNT:") : end;
        while (count > at && !strchr(":=", count[-1]))
            count--;
        char *unit;
        uint64_t value = strtoull(count, &unit, 10);
        const char *power = *unit ? strchr("KMGT", *unit) : NULL;
        *is_garbled |= unit == count;
        sum = add_u64(
            sum,
            mul_u64(value, power ? (uint64_t)1 << 10 * (strlen("KMGT") + 1 - strlen(power)) : 1));
    }
    return sum;
}

/* Slurm deals a node's shards evenly among its cards, unless gres.conf says otherwise. */
static struct size shard_size(const struct policy *policy, bool *is_garbled)
{
    struct size size;
    size_parse(span_of(policy_text(policy, POLICY_SHARD_SIZE, "none")), &size);
    if (policy->values[POLICY_SHARD_SIZE].text)
        return size;
    char *node = show(policy, "node", getenv("SLURMD_NODENAME"));
    const char *list = field_of(node, "Gres", " \n");
    uint64_t shards = count_of(list, "shard", is_garbled);
    size.share = shards ? (uint32_t)min_u64(
                              mul_u64(count_of(list, "gpu", is_garbled), BILLION) / shards, BILLION)
                        : 0;
    *is_garbled |= !size.share;
    free(node);
    return size;
}

static bool read_list(const struct policy *policy, const char *list, struct scheduled *request)
{
    bool is_garbled = !list;
    uint64_t bytes =
        count_of(list, policy_text(policy, POLICY_GPU_RESOURCE, "gpu_mem"), &is_garbled);
    uint64_t shards = count_of(list, "shard", &is_garbled);
    struct size shard = shards ? shard_size(policy, &is_garbled) : (struct size){SIZE_NONE, 0};
    bytes = min_u64(bytes ? bytes : SIZE_NONE, mul_u64(max_u64(shards, 1), shard.bytes));
    *request = (struct scheduled){
        .gpu = bytes == SIZE_NONE ? 0 : bytes,
        .share = (uint32_t)min_u64(mul_u64(shards, shard.share), BILLION),
        .whole_gpus =
            shards ? 0 : (uint32_t)min_u64(count_of(list, "gpu", &is_garbled), UINT32_MAX),
    };
    return !is_garbled;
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

static uint64_t weight_of(const struct scheduled *request)
{
    return request->gpu     ? request->gpu
           : request->share ? request->share
                            : UINT64_MAX - !request->whole_gpus;
}

/* The smallest wins, so a job name that imitates such a line gains nothing. */
static bool ask(const struct policy *policy, struct scheduled *request)
{
    char *text = scheduler_run(
        policy, (const char *[]){"scontrol", "show", "job", "-d", getenv("SLURM_JOB_ID"), NULL});
    bool is_known = false;
    for (const char *at = text; at && (at = strstr(at, NODES_LINE));) {
        at += strlen(NODES_LINE);
        const char *line = alloc_text("%.*s", (int)strcspn(at, "\n"), at);
        struct scheduled found;
        if (!names_this_node(policy, line) ||
            !read_list(policy, field_of(line, "GRES", " "), &found))
            continue;
        if (!is_known || weight_of(&found) < weight_of(request))
            *request = found;
        is_known = true;
    }
    free(text);
    return is_known;
}

static bool ask_step(const struct policy *policy, struct scheduled *request)
{
    const char *step = scheduler_number("SLURM_STEP_ID");
    char *text =
        step ? show(policy, "step", alloc_text("%s.%s", getenv("SLURM_JOB_ID"), step)) : NULL;
    const char *list = field_of(text, "TresPerNode", " \n");
    free(text);
    return list && read_list(policy, list, request);
}

/* While its epilog runs, a job's state is COMPLETING, however it ended. */
static void ask_end(const struct policy *policy, struct scheduled_end *end)
{
    char *text = show(policy, "job", getenv("SLURM_JOB_ID"));
    const char *code = field_of(text, "ExitCode", " \n");
    const char *reason = field_of(text, "Reason", " \n");
    const char *start = field_of(text, "StartTime", " \n");
    const char *first = field_of(text, "BatchHost", " \n");
    const char *output = field_of(text, "StdOut", "\n");
    const char *node = getenv("SLURMD_NODENAME");
    char *signal = "";
    struct tm local = {.tm_isdst = -1};
    const char *restarts = field_of(text, "Restarts", " \n");
    end->is_known = code != NULL;
    end->name_ends =
        restarts && strcmp(restarts, "0") != 0 ? alloc_text("-restart%s", restarts) : NULL;
    end->status = code ? (int)strtol(code, &signal, 10) : 0;
    end->is_killed =
        (*signal && strtol(signal + 1, NULL, 10)) || (reason && strcmp(reason, "TimeLimit") == 0);
    end->is_first_node = !first || !node || strcmp(first, node) == 0;
    end->start = start && strptime(start, "%FT%T", &local) ? (uint64_t)mktime(&local) * SECOND : 0;
    end->nodes = getenv("SLURM_NODELIST");
    end->output = output ? output : "/dev/null";
    free(text);
}

/* The controller takes no comment on a job that has ended, and the database may not have it yet.
 * An array's own number would stand for all its tasks. */
static bool comment(const struct policy *policy, const char *text)
{
    const char *id = getenv("SLURM_JOB_ID");
    char *job = show(policy, "job", id);
    const char *array = field_of(job, "ArrayJobId", " \n");
    const char *task = field_of(job, "ArrayTaskId", " \n");
    const char *which = array && task && strcmp(array, id) == 0
                            ? alloc_text("jobid=%s_%s", id, task)
                            : alloc_text("jobid=%s", id);
    const char *command[] = {"sacctmgr", "-i",  "modify", "job",
                             "where",    which, "set",    alloc_text("AdminComment=%s", text),
                             NULL};
    char *answer = NULL;
    for (int i = 0; i < COMMENT_ATTEMPTS && !(answer = scheduler_run(policy, command)); i++)
        sleep(1);
    free(job);
    return answer != NULL;
}

static const char *job_key(void)
{
    return alloc_text("slurm-%s", getenv("SLURM_JOB_ID"));
}

static uint64_t run(void)
{
    const char *restarts = scheduler_number("SLURM_RESTART_COUNT");
    return restarts ? strtoull(restarts, NULL, 10) : 0;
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
    .cluster_variable = "SLURM_CLUSTER_NAME",
    .variables = {[SECTION_QUEUE] = "SLURM_JOB_PARTITION",
                  [SECTION_QOS] = "SLURM_JOB_QOS",
                  [SECTION_ACCOUNT] = "SLURM_JOB_ACCOUNT"},
    .task_variable = "SLURM_STEP_ID",
    .user_variable = "SLURM_JOB_UID",
    .takes_raw_exports = true,
    .job_name = job_name,
    .job_key = job_key,
    .run = run,
    .ask = ask,
    .ask_step = ask_step,
    .ask_end = ask_end,
    .comment = comment,
};
