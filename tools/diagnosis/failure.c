/* Why a fatal refusal happened: over-limit, fragmentation, card-full or framework-limit; or
 * just out-of-memory, where the log cannot tell. */
#include "core/base/text.h"
#include "diagnosis/findings.h"

enum {
    /* This many allocations later the job has gone on, however small they were. */
    ALLOCATIONS_THAT_RECOVER = 200,
    OPERATIONS_NAMED = 6,
};

/* Whatever bounded the request, and how it was filled. */
struct sums {
    const char *bound; /* "the 4.0 GiB limit" */
    uint64_t capacity;
    uint64_t in_use;
    uint64_t idle; /* in this process's pools */
    uint64_t needed;
    uint64_t neighbours; /* what others held, where that is what filled the card */
};

static bool ended_badly(const struct process *process)
{
    const struct job *job = process->job;
    if (process->ending == ENDING_RUNNING || process->ending == ENDING_EXEC ||
        process->log_stopped || process->reader.state != READER_WHOLE)
        return false;
    if (process->has_status)
        return process->status != 0;
    return !(job->has_status && job->ending == ENDING_EXITED && !job->status);
}

static bool is_fatal(const struct usage *usage)
{
    const struct refusal *refusal = &usage->last_refusal;
    return refusal->time && !(refusal->record.flags & LOG_FLAG_OBSERVED) &&
           refusal->bytes_since < max_u64(refusal->record.requested / 2, 1) &&
           refusal->allocations_since < ALLOCATIONS_THAT_RECOVER && ended_badly(usage->process);
}

/* Overhead that we could not charge is unknown, and must not be blamed on others. */
static uint64_t neighbours_of(const struct refusal *refusal)
{
    if (refusal->record.card_used == LOG_UNKNOWN || !refusal->usage->overhead_peak)
        return 0;
    return sub_u64(refusal->record.card_used, refusal->job_charged);
}

/* False if the log does not say what the bound was. */
static bool add_up(const struct refusal *refusal, struct sums *sums)
{
    const struct log_refusal *own = &refusal->record;
    const struct log_refusal *cause = refusal->has_cause ? &refusal->cause : own;
    if (cause->charged == LOG_UNKNOWN || cause->limit == LOG_UNKNOWN)
        return false;
    *sums =
        (struct sums){.capacity = cause->limit, .needed = own->needed, .in_use = cause->charged};
    sums->idle = refusal->pool_idle;
    if (cause->scope == LOG_SCOPE_POOL) {
        sums->bound = alloc_text("%s's %s pool", framework_name(refusal->usage->framework),
                                 SIZE_TEXT(cause->limit));
        /* The pool was sized from the free memory, so others count if the limit had room to spare.
         */
        uint64_t card_room = sub_u64(refusal->usage->card->total, own->card_used);
        uint64_t limit_room = sub_u64(usage_capacity(refusal->usage), refusal->job_charged);
        sums->neighbours = min_u64(neighbours_of(refusal), sub_u64(limit_room, card_room));
        return true;
    }
    /* A pool asks for whole segments. A stream-ordered one asks only for what it lacks. */
    if (own->kind == LOG_KIND_POOLED)
        sums->needed = max_u64(own->needed, own->requested);
    else if (refusal->usage->framework != FRAMEWORK_TENSORFLOW)
        sums->needed = max_u64(own->needed, cause->needed);
    /* Every pool has some ends of blocks left over. Where only those are missing, it is full. */
    if (sums->idle < cause->limit / 50 && sums->idle < sums->needed &&
        add_u64(cause->charged, sums->needed) <= add_u64(cause->limit, sums->idle))
        sums->idle = 0;
    sums->in_use = sub_u64(cause->charged, sums->idle);
    sums->bound = alloc_text("the %s %s", SIZE_TEXT(cause->limit), phrase_scope(cause->scope));
    sums->neighbours = cause->scope == LOG_SCOPE_CARD ? neighbours_of(refusal) : 0;
    return true;
}

static const char *explain_copy(const struct refusal *refusal, const struct holders *holders)
{
    uint64_t requested = refusal->record.requested;
    LIST_EACH(holder, holders->list) {
        uint64_t difference = max_u64(holder->bytes, requested) - min_u64(holder->bytes, requested);
        if (holder->blocks > 2 && difference <= requested / 50)
            return alloc_text(
                " The request is as large as the %s from %s together (%s): if it joins "
                "them, they are held twice.",
                phrase_count(holder->blocks, "block", "blocks"), phrase_holder(holder),
                SIZE_TEXT(holder->bytes));
    }
    return NULL;
}

/* TensorFlow names an optimiser's state after it, and PyTorch makes it in the optimiser's file. */
static bool is_adams(const struct stack *stack)
{
    LIST_EACH(frame, stack->frames.list)
        if (frame->file && strstr(frame->file, "/optim/adam") && frame->function &&
            strcmp(frame->function, "_init_group") == 0)
            return true;
    return stack->op && (strstr(stack->op, "/Adam/") || strstr(stack->op, "/Adam_1/"));
}

static const char *explain_adam(const struct refusal *refusal, const struct holders *holders)
{
    const char *names = "";
    uint64_t bytes = 0;
    uint64_t largest = 0;
    int count = 0;
    LIST_EACH(holder, holders->list) {
        if (!is_adams(holder->site->stack))
            continue;
        bytes += holder->bytes;
        largest = max_u64(largest, holder->site->largest);
        if (holder->site->stack->op && count++ < OPERATIONS_NAMED)
            names = alloc_text("%s%s%s", names, *names ? ", " : " (", holder->site->stack->op);
    }
    if (bytes + (is_adams(refusal->stack) ? refusal->record.requested : 0) < holders->total / 4 ||
        !bytes)
        return NULL;
    return alloc_text(" Adam keeps two more copies of each variable, here up to %s apiece, and had "
                      "taken %s so far%s%s.",
                      SIZE_TEXT(largest), SIZE_TEXT(bytes), names, *names ? ")" : "");
}

static void describe_over_limit(struct finding *finding, const char *opening)
{
    struct usage *usage = finding->usage;
    const struct refusal *refusal = &usage->last_refusal;
    enum layer_id layer = usage_inner_layer(usage);
    struct holders holders = usage_holders(usage, layer, MOMENT_OWN_REFUSAL);
    const char *copy = explain_copy(refusal, &holders);
    const char *adam = explain_adam(refusal, &holders);
    const char *largest = "";
    if (!copy && !adam && holders.list.count)
        largest = alloc_text(" The most, %s, was held by %s.", SIZE_TEXT(holders.list.items->bytes),
                             phrase_holder(holders.list.items));
    finding->text =
        alloc_text("%s That is %s too much, so it is not fragmentation.%s%s%s", opening,
                   SIZE_TEXT(usage->shortage), copy ? copy : "", adam ? adam : "", largest);
    finding->advice = copy ? "Move each part to the host as it is made, or work in smaller pieces."
                      : adam ? "Use an optimiser with less state, such as SGD or Adafactor, or a "
                               "smaller model; or request more."
                             : "Hold less at once, as with a smaller batch, or request more.";
    free(holders.list.items);
}

static const char *advice_on_fragmentation(const struct usage *usage)
{
    if (usage->last_refusal.record.kind == LOG_KIND_POOLED)
        return "Synchronise the streams that freed memory before allocating on another.";
    if (usage->last_refusal.record.kind != LOG_KIND_TENSOR)
        return "The request came from outside the pool. Empty the framework's cache before it.";
    return usage->framework == FRAMEWORK_TENSORFLOW
               ? "Set TF_GPU_ALLOCATOR=cuda_malloc_async."
               : "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
}

static struct finding *add_explained(struct usage *usage, const struct sums *sums,
                                     const char *failed)
{
    const struct stack *stack = usage->last_refusal.stack;
    const char *opening =
        alloc_text("%s, when %s of %s was in use.", failed, SIZE_TEXT(sums->in_use), sums->bound);
    usage->shortage = sub_u64(add_u64(sums->in_use, sums->needed), sums->capacity);
    usage->idle_at_failure = usage->shortage ? sums->idle : 0;
    struct finding *finding;
    if (usage->shortage && sums->neighbours >= usage->shortage) {
        finding = finding_add(usage, "card-full", stack);
        finding->text =
            alloc_text("%s Other jobs held %s of the card; without them it would have fitted.",
                       opening, SIZE_TEXT(neighbours_of(&usage->last_refusal)));
        finding->advice = "Use a GPU with more free memory. A higher limit would not help.";
        FINDING_EVIDENCE(finding, "held_by_others", neighbours_of(&usage->last_refusal));
    } else if (usage->shortage) {
        finding = finding_add(usage, "over-limit", stack);
        describe_over_limit(finding, opening);
    } else if (sums->idle) {
        finding = finding_add(usage, "fragmentation", stack);
        finding->text =
            alloc_text("%s It would have fitted, but %s lay idle in the pool, in pieces "
                       "that could not serve it.",
                       opening, SIZE_TEXT(sums->idle));
        finding->advice = advice_on_fragmentation(usage);
    } else {
        return NULL;
    }
    FINDING_EVIDENCE(finding, "in_use", sums->in_use);
    FINDING_EVIDENCE(finding, "idle", sums->idle);
    FINDING_EVIDENCE(finding, "capacity", sums->capacity);
    FINDING_EVIDENCE(finding, "over", usage->shortage);
    return finding;
}

void find_failure(struct usage *usage)
{
    const struct refusal *refusal = &usage->last_refusal;
    if (!(usage->has_failed = is_fatal(usage)))
        return;
    const char *failed =
        alloc_text("A request for %s from %s failed", SIZE_TEXT(refusal->record.requested),
                   phrase_origin(refusal->stack, usage->process));
    struct sums sums;
    struct finding *finding = NULL;
    if (usage_is_opaque(usage)) {
        finding = finding_add(usage, "out-of-memory", refusal->stack);
        finding->text =
            alloc_text("%s, with %s charged. The log does not show how much of %s's pool was in "
                       "use, so it cannot tell a limit that is too low from fragmentation.",
                       failed, SIZE_TEXT(refusal->job_charged), framework_name(usage->framework));
        finding->advice = "Hold less at once, as with a smaller batch, or request more.";
    } else if (add_up(refusal, &sums)) {
        finding = add_explained(usage, &sums, failed);
    } else if (refusal->record.scope == LOG_SCOPE_POOL && !refusal->has_cause) {
        finding = finding_add(usage, "framework-limit", refusal->stack);
        finding->text = alloc_text(
            "%s with %s in use, and the driver was never asked: %s refused it itself.", failed,
            SIZE_TEXT(refusal->record.charged), framework_name(usage->framework));
        finding->advice = "Look for a call such as torch.cuda.set_per_process_memory_fraction.";
    }
    if (finding)
        FINDING_EVIDENCE(finding, "requested", refusal->record.requested);
}
