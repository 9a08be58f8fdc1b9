#include "diagnosis/verdict.h"

#define NEEDLESS_MIN (512 * MIB)
#define SLOW_PILE_MIN (32 * MIB)

const char *verdict_cause_name(enum cause cause)
{
    static const char *const names[] = {
        NULL,          "kept",        "spare", "failed-attempt", "garbage",   "activations",
        "model",       "one-request", "stray", "fragmentation",  "card-full", "framework-limit",
        "host-memory", "unknown"};
    return names[cause];
}

const struct usage *verdict_home_of(const struct process *process)
{
    const struct usage *home = NULL;
    for (int i = 0; i < LOG_GPU_MAX; i++) {
        const struct usage *usage = process->usages[i];
        if (usage && usage->ordinal == process->ranks.local_rank)
            return usage;
        if (usage && (!home || usage->steps[LAYER_TENSOR].progress.now.serial >
                                   home->steps[LAYER_TENSOR].progress.now.serial))
            home = usage;
    }
    return home;
}

static uint64_t charged_at_refusal(const struct usage *usage)
{
    struct site_groups groups = usage_groups(usage, LAYER_DRIVER, MOMENT_REFUSAL);
    free(groups.list.items);
    return groups.total;
}

static bool shares_bound(const struct refusal *refusal)
{
    enum log_scope scope = refusal->has_cause ? refusal->cause.scope : refusal->record.scope;
    return scope != LOG_SCOPE_PROCESS && scope != LOG_SCOPE_POOL &&
           refusal->usage->card->usages.count > 1;
}

/* One process that spreads a model over several GPUs runs passes on each, and is no stray. */
static bool is_stray(const struct usage *usage)
{
    return usage != verdict_home_of(usage->process) &&
           !usage->steps[LAYER_TENSOR].progress.now.tick;
}

static bool blame_strays(struct verdict *verdict)
{
    struct verdict stray = *verdict;
    uint64_t most = 0;
    LIST_EACH(each, verdict->failed->card->usages) {
        uint64_t bytes = is_stray(*each) ? charged_at_refusal(*each) : 0;
        stray.strays += bytes != 0;
        stray.bytes += bytes;
        stray.usage = bytes > most ? *each : stray.usage;
        most = max_u64(most, bytes);
    }
    const struct part *pile = &verdict->held.parts[REASON_KEPT];
    bool is_outgrown = verdict->held.at.now.tick && pile->bytes > stray.bytes;
    bool would_fit = stray.bytes >= verdict->shortage.over || is_stray(verdict->failed);
    if (!would_fit || stray.bytes < verdict->shortage.capacity / 10 || is_outgrown)
        return false;
    *verdict = stray;
    verdict->cause = CAUSE_STRAY;
    return true;
}

/* The process that is refused need not be the one that leaks. */
static bool blame_peer(struct verdict *verdict)
{
    const struct usage *largest = verdict->failed;
    LIST_EACH(each, verdict->failed->card->usages)
        if (!usage_is_opaque(*each) && !(*each)->has_failed &&
            (*each)->layers[LAYER_DRIVER].bytes > largest->layers[LAYER_DRIVER].bytes)
            largest = *each;
    if (largest == verdict->failed || !charged_at_refusal(largest))
        return false;
    struct breakdown held = breakdown_at(largest, INVENTORY_REFUSAL);
    uint64_t kept = held.parts[REASON_KEPT].bytes;
    if (kept < verdict->shortage.capacity / 4 || kept < verdict->held.parts[REASON_KEPT].bytes)
        return false;
    verdict->cause = CAUSE_KEPT;
    verdict->usage = largest;
    verdict->held = held;
    verdict->bytes = kept;
    return true;
}

static bool is_adam(const struct stack *stack)
{
    LIST_EACH(frame, stack->frames.list)
        if (frame->is_python && strstr(frame->file, "/optim/") &&
            strstr(text_file_name(frame->file), "adam"))
            return true;
    return stack->op && strstr(stack->op, "Adam");
}

static struct to_come find_to_come(const struct breakdown *held)
{
    const struct walk *walk = &held->usage->process->walk;
    const uint64_t *roles = held->roles;
    struct to_come to_come = {walk->gradients_to_come, .optimizer = walk->optimizer_to_come};
    bool is_known = walk->holders.count && walk->time >= held->refusal->time;
    bool is_first_backward = held->phase == PHASE_BACKWARD && held->at.now.backwards <= 1;
    if (!is_known)
        to_come =
            (struct to_come){.gradients = is_first_backward ? sub_u64(roles[LOG_TENSOR_WEIGHTS],
                                                                      roles[LOG_TENSOR_GRADIENTS])
                                                            : 0,
                             .is_assumed = is_first_backward};
    TABLE_EACH(struct site, site, &held->usage->process->sites)
        to_come.is_adam |= site->role == LOG_TENSOR_OPTIMIZER && is_adam(site->stack);
    if (held->phase == PHASE_OPTIMIZER && is_adam(held->refusal->stack)) {
        to_come.is_adam = true;
        uint64_t trained =
            roles[LOG_TENSOR_GRADIENTS] ? roles[LOG_TENSOR_GRADIENTS] : roles[LOG_TENSOR_WEIGHTS];
        to_come.optimizer = sub_u64(2 * trained, roles[LOG_TENSOR_OPTIMIZER]);
        to_come.scratch =
            held->refusal->stack->op && strstr(held->refusal->stack->op, "_foreach") ? trained : 0;
    }
    return to_come;
}

/* The figures that the rules weigh. All are of the one process, in its inner layer. */
struct scales {
    const struct breakdown *held;
    uint64_t room; /* for tensors, were it alone under its bound */
    uint64_t request;
    uint64_t over; /* with what was still to come */
    uint64_t idle;
    uint64_t model;
    uint64_t parts[REASONS]; /* with the request, in the one that it would have joined */
    uint64_t total;
    bool is_repeat; /* a step like this one had fitted before */
};

static struct scales weigh(const struct verdict *verdict)
{
    const struct breakdown *held = &verdict->held;
    const struct shortage *shortage = &verdict->shortage;
    const struct usage *usage = verdict->failed;
    const struct to_come *to_come = &verdict->to_come;
    bool is_in_pool = usage_inner_layer(usage) == LAYER_TENSOR;
    struct scales scales = {held, .request = usage->last_refusal.record.requested,
                            .over = shortage->over, .idle = shortage->idle};
    scales.room =
        sub_u64(shortage->capacity, shortage->is_pool ? 0
                                    : is_in_pool ? max_u64(usage->outside, usage->overhead_peak)
                                                 : usage->overhead_peak);
    for (enum reason reason = 0; reason < REASONS; reason++)
        scales.parts[reason] = held->parts[reason].bytes;
    bool is_for_model = held->phase == PHASE_BUILD || held->phase == PHASE_OPTIMIZER;
    scales.parts[held->is_joining ? REASON_KEPT
                 : is_for_model   ? REASON_MODEL
                                  : REASON_WORKING] += scales.request;
    scales.total = add_u64(held->total, scales.request);
    scales.model =
        max_u64(scales.parts[REASON_MODEL], held->parts[REASON_MODEL].bytes + to_come->gradients +
                                                to_come->optimizer + to_come->scratch);
    if (held->phase == PHASE_OPTIMIZER)
        scales.over += sub_u64(to_come->optimizer, scales.request);
    scales.is_repeat = held->batch_growth > 0 && held->batch_growth <= 1.0;
    return scales;
}

static bool is_kept(const struct scales *scales)
{
    uint64_t kept = scales->parts[REASON_KEPT];
    bool is_climbing = scales->held->at.now.tick > 0;
    if (kept < scales->over || (kept < scales->idle && !(is_climbing && kept >= scales->total / 8)))
        return false;
    if (scales->is_repeat && kept >= SLOW_PILE_MIN)
        return true;
    return kept >= scales->total / 4 &&
           (scales->held->batch_growth < 1.5 || kept > scales->parts[REASON_WORKING]);
}

/* The bytes of a tensor that is at least twice all else, or 0. A copy of it does not count. */
static uint64_t dwarfing(const struct scales *scales)
{
    const struct breakdown *held = scales->held;
    uint64_t made = held->parts[REASON_WORKING].largest;
    uint64_t largest = max_u64(made, scales->request);
    uint64_t rest = scales->total - largest;
    if (!held->at.now.tick && min_u64(made, scales->request) >= largest / 4)
        rest -= min_u64(made, scales->request);
    return largest >= 2 * rest && held->batch_growth == 0 && held->phase != PHASE_BUILD &&
                   held->phase != PHASE_OPTIMIZER
               ? largest
               : 0;
}

/* A step's whole need is taken from the largest before it, scaled to this batch. */
static bool is_fragmented(const struct scales *scales, const struct usage *usage)
{
    const struct breakdown *held = scales->held;
    if (scales->over || !scales->idle)
        return false;
    double need = (double)sub_u64(scales->total, usage->is_walked ? scales->idle : 0);
    uint64_t steady = scales->parts[REASON_MODEL] + scales->parts[REASON_SPARE];
    double scaled = (double)steady +
                    held->batch_growth * (double)sub_u64(usage->layers[LAYER_TENSOR].bytes, steady);
    if (held->batch_growth > 1.0 && scaled > need)
        need = scaled;
    else if (held->batch_growth == 0 && held->phase != PHASE_OTHER)
        need +=
            (double)scales->room / 4; /* a first pass was still climbing, by an unknown amount */
    return need <= (double)scales->room * 0.975;
}

static enum cause decide(const struct scales *scales, const struct usage *usage, uint64_t *bytes)
{
    const struct breakdown *held = scales->held;
    const uint64_t *parts = scales->parts;
    *bytes = parts[REASON_ATTEMPT];
    if (*bytes && *bytes >= max_u64(scales->over, scales->total / 10))
        return CAUSE_FAILED_ATTEMPT;
    *bytes = held->parts[REASON_KEPT].bytes;
    if (*bytes && is_kept(scales))
        return CAUSE_KEPT;
    if (is_fragmented(scales, usage)) {
        *bytes = scales->idle;
        return CAUSE_FRAGMENTATION;
    }
    *bytes = scales->request;
    if (scales->over && framework_is_whole_call(held->refusal->stack))
        return scales->request >= scales->room / 10 ? CAUSE_ACTIVATIONS : CAUSE_UNKNOWN;
    *bytes = held->refusal->record.kind == LOG_KIND_OVERHEAD ? 0 : dwarfing(scales);
    if (*bytes)
        return CAUSE_ONE_REQUEST;
    *bytes = sub_u64(scales->model, scales->room);
    if (*bytes)
        return CAUSE_MODEL;
    bool is_first_forward = held->phase == PHASE_FORWARD && !scales->is_repeat;
    *bytes = parts[REASON_SPARE];
    if (*bytes && *bytes >= max_u64(scales->over, scales->total / 8) &&
        *bytes >= parts[REASON_WORKING] / (is_first_forward ? 1 : 2))
        return CAUSE_SPARE;
    *bytes = scales->over;
    if (scales->model > scales->room - scales->room / 10 ||
        (held->phase == PHASE_OPTIMIZER && parts[REASON_WORKING] < scales->total / 3 &&
         scales->model >= scales->total / 2))
        return CAUSE_MODEL;
    const struct holder *holder = held->parts[REASON_WORKING].holder;
    bool is_in_step = held->at.now.tick || held->phase == PHASE_FORWARD ||
                      held->phase == PHASE_BACKWARD || (holder && holder->flags & LOG_HOLDER_GRAPH);
    *bytes = held->parts[REASON_WORKING].bytes;
    if (is_in_step && parts[REASON_WORKING] >= max_u64(scales->over, scales->room / 10) &&
        parts[REASON_WORKING] >= parts[REASON_KEPT])
        return CAUSE_ACTIVATIONS;
    *bytes = scales->over ? 0 : scales->idle;
    return *bytes && !is_in_step ? CAUSE_FRAGMENTATION : CAUSE_UNKNOWN;
}

struct verdict verdict_on_failure(const struct usage *usage)
{
    const struct refusal *refusal = &usage->last_refusal;
    struct verdict verdict = {CAUSE_UNKNOWN, usage, shortage_of(usage), usage,
                              .held = breakdown_at(usage, INVENTORY_OWN_REFUSAL)};
    const struct shortage *shortage = &verdict.shortage;
    verdict.to_come = find_to_come(&verdict.held);
    if (!shortage->bound) {
        if (!usage_is_opaque(usage) && refusal->record.scope == LOG_SCOPE_POOL &&
            !refusal->has_cause)
            verdict.cause = CAUSE_FRAMEWORK_LIMIT;
    } else if (shortage->over && shortage->neighbours >= shortage->over &&
               (shortage->neighbours > verdict.held.parts[REASON_KEPT].bytes ||
                !verdict.held.at.now.tick) &&
               shortage->neighbours >= shortage->capacity / 20) {
        verdict.cause = CAUSE_CARD_FULL;
        verdict.bytes = shortage_others(refusal);
    } else if (!shares_bound(refusal) || !(blame_strays(&verdict) || blame_peer(&verdict))) {
        struct scales scales = weigh(&verdict);
        verdict.cause = decide(&scales, usage, &verdict.bytes);
    }
    const struct holder *holder = verdict.held.parts[REASON_KEPT].holder;
    if (verdict.cause == CAUSE_KEPT && holder && holder->flags & LOG_HOLDER_GARBAGE)
        verdict.cause = CAUSE_GARBAGE;
    verdict_explain(&verdict);
    return verdict;
}

/* The log does not show which tensors are read. So data that merely stays, a queue of a fixed
 * length and a model's own cache all count as needed. */
struct verdict verdict_on_peak(const struct usage *usage)
{
    struct verdict verdict = {.usage = usage};
    if (usage_is_opaque(usage) || usage->layers[usage_inner_layer(usage)].bytes < NEEDLESS_MIN)
        return verdict;
    verdict.held = breakdown_at(usage, INVENTORY_PEAK);
    const struct breakdown *held = &verdict.held;
    const struct part *pile = &held->parts[REASON_KEPT];

    const struct {
        enum cause cause;
        uint64_t bytes;
    } needless[] = {
        {CAUSE_KEPT, held->is_bounded || breakdown_is_cache(held) ? 0 : pile->bytes},
        {CAUSE_FAILED_ATTEMPT, held->parts[REASON_ATTEMPT].bytes},
        {CAUSE_SPARE, held->is_copy_of_weights ? held->parts[REASON_SPARE].bytes : 0},
    };
    for (size_t i = 0; i < COUNT_OF(needless); i++) {
        if (needless[i].bytes > held->total / 2 && needless[i].bytes >= NEEDLESS_MIN) {
            verdict.cause = needless[i].cause;
            verdict.bytes = needless[i].bytes;
            verdict_explain(&verdict);
        }
    }
    return verdict;
}
