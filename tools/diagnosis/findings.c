#include "diagnosis/findings.h"

struct speaker {
    struct entry entry; /* the key is the hash of a job, a kind and a line */
    struct finding *finding;
};

/* The ranks of one job mostly find the same, and the first can speak for the rest. */
static void note_repeat(struct finding *finding)
{
    static struct table speakers;
    uint64_t key = hash_word((uintptr_t)finding->usage->process->job, 0);
    key = hash_text(hash_word(key, stack_place_key(finding->stack)), finding->kind);
    bool is_new;
    struct speaker *speaker = alloc_entry(&speakers, key, sizeof *speaker, &is_new);
    if (is_new)
        speaker->finding = finding;
    speaker->finding->others += !is_new;
    finding->is_repeat = !is_new;
}

struct finding *finding_add(struct usage *usage, const char *kind, const struct stack *stack)
{
    struct finding *finding = alloc_zeroed(sizeof *finding);
    *finding = (struct finding){
        .kind = kind, .usage = usage, .pid = usage->process->reader.header.pid, .stack = stack};
    note_repeat(finding);
    LIST_ADD(usage->process->job->findings, finding);
    return finding;
}

uint64_t usage_capacity(const struct usage *usage)
{
    uint64_t capacity = usage->card->total;
    for (size_t scope = 0; scope < COUNT_OF(usage->limits); scope++)
        capacity = min_u64(capacity, usage->limits[scope]);
    return capacity;
}

bool usage_has_tensors(const struct usage *usage)
{
    return usage->layers[LAYER_TENSOR].bytes && !usage->process->tensors_stopped;
}

bool usage_is_opaque(const struct usage *usage)
{
    bool has_pool = usage->framework && usage->framework != FRAMEWORK_NUMBA;
    bool failed_at_once = usage->tensor_failures && !usage->process->tensors_stopped;
    return (has_pool || usage->has_framework_pool) && !usage_has_tensors(usage) && !failed_at_once;
}

/* A job with no framework may use a stream-ordered pool for only a little of its memory. */
enum layer_id usage_inner_layer(const struct usage *usage)
{
    uint64_t outside =
        sub_u64(usage->layers[LAYER_DRIVER].bytes, usage->pool_peak + usage->overhead_peak);
    return usage_has_tensors(usage) && usage->pool_peak >= outside ? LAYER_TENSOR : LAYER_DRIVER;
}

static void note_missing_layer(struct usage *usage)
{
    enum framework framework = usage->framework;
    if (!framework || usage->layers[LAYER_TENSOR].bytes || usage->tensor_failures)
        return;
    bool can_be_read = framework == FRAMEWORK_PYTORCH || framework == FRAMEWORK_TENSORFLOW;
    job_note(
        usage->process->job,
        alloc_text("The tensor layer is missing%s, so this shows what %s took from the driver, "
                   "and not what it did with it.",
                   can_be_read ? " (it was left out of --record, or vramcap does not know this "
                                 "release or allocator)"
                               : "",
                   framework_name(framework)));
}

void findings_complete(struct job *job)
{
    static void (*const rules[])(struct usage *) = {find_failure, find_growth, find_idle_pool,
                                                    find_dominant_allocation, note_missing_layer};
    find_host_limit(job);
    for (size_t i = 0; i < COUNT_OF(rules); i++)
        LIST_EACH(card, job->cards)
            LIST_EACH(usage, (*card)->usages)
                rules[i](*usage);
    find_address_space(job);
    find_request(job);
}
