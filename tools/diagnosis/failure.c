/* Why a fatal refusal happened: over-limit, fragmentation, card-full or framework-limit; or
 * just out-of-memory, where the log cannot tell. */
#include "core/base/text.h"
#include "diagnosis/rules.h"

enum {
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
        sums->bound =
            alloc_text("%s's %s pool", refusal->usage->framework->name, SIZE_TEXT(cause->limit));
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
    else if (!refusal->usage->framework->takes_pool_at_once)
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

static const char *explain_copy(const struct refusal *refusal, const struct site_groups *groups)
{
    uint64_t requested = refusal->record.requested;
    LIST_EACH(group, groups->list) {
        uint64_t difference = max_u64(group->bytes, requested) - min_u64(group->bytes, requested);
        if (group->blocks > 2 && difference <= requested / 50)
            return alloc_text(
                " The request is as large as the %s from %s together (%s): if it joins "
                "them, they are held twice.",
                phrase_count(group->blocks, "block", "blocks"), phrase_group(group),
                SIZE_TEXT(group->bytes));
    }
    return NULL;
}

static const char *explain_adam(const struct refusal *refusal, const struct site_groups *groups)
{
    const char *names = "";
    uint64_t bytes = 0;
    uint64_t largest = 0;
    int count = 0;
    LIST_EACH(group, groups->list) {
        if (!framework_is_adam_state(group->site->stack))
            continue;
        bytes += group->bytes;
        largest = max_u64(largest, group->site->largest);
        if (group->site->stack->op && count++ < OPERATIONS_NAMED)
            names = alloc_text("%s%s%s", names, *names ? ", " : " (", group->site->stack->op);
    }
    if (bytes + (framework_is_adam_state(refusal->stack) ? refusal->record.requested : 0) <
            groups->total / 4 ||
        !bytes)
        return NULL;
    return alloc_text(" Adam keeps two more copies of each variable, here up to %s apiece, and had "
                      "taken %s so far%s%s.",
                      SIZE_TEXT(largest), SIZE_TEXT(bytes), names, *names ? ")" : "");
}

static void describe_over_limit(struct finding *finding, const struct usage *usage,
                                const char *opening, uint64_t over)
{
    const struct refusal *refusal = &usage->last_refusal;
    enum layer_id layer = usage_inner_layer(usage);
    struct site_groups groups = usage_groups(usage, layer, MOMENT_OWN_REFUSAL);
    const char *copy = explain_copy(refusal, &groups);
    const char *adam = explain_adam(refusal, &groups);
    const char *largest = "";
    if (!copy && !adam && groups.list.count)
        largest = alloc_text(" The most, %s, was held by %s.", SIZE_TEXT(groups.list.items->bytes),
                             phrase_group(groups.list.items));
    finding->text = alloc_text("%s That is %s too much, so it is not fragmentation.%s%s%s", opening,
                               SIZE_TEXT(over), copy ? copy : "", adam ? adam : "", largest);
    finding->advice = copy ? "Move each part to the host as it is made, or work in smaller pieces."
                      : adam ? "Use an optimiser with less state, such as SGD or Adafactor, or a "
                               "smaller model; or request more."
                             : "Hold less at once, as with a smaller batch, or request more.";
    free(groups.list.items);
}

static const char *advice_on_fragmentation(const struct usage *usage)
{
    if (usage->last_refusal.record.kind == LOG_KIND_POOLED)
        return "Synchronise the streams that freed memory before allocating on another.";
    if (usage->last_refusal.record.kind != LOG_KIND_TENSOR)
        return "The request came from outside the pool. Empty the framework's cache before it.";
    const char *advice = usage->framework->advice.fragmentation;
    return advice ? advice : framework_pytorch.advice.fragmentation;
}

static uint64_t excess_of(const struct sums *sums)
{
    return sub_u64(add_u64(sums->in_use, sums->needed), sums->capacity);
}

struct shortage usage_shortage(const struct usage *usage)
{
    struct sums sums;
    if (usage_is_opaque(usage) || !add_up(&usage->last_refusal, &sums) || !excess_of(&sums))
        return (struct shortage){0};
    return (struct shortage){excess_of(&sums), sums.idle};
}

static struct finding explain(const struct usage *usage, const struct sums *sums,
                              const char *failed)
{
    const char *opening =
        alloc_text("%s, when %s of %s was in use.", failed, SIZE_TEXT(sums->in_use), sums->bound);
    uint64_t over = excess_of(sums);
    struct finding finding = {.evidence = {{"in_use", sums->in_use},
                                           {"idle", sums->idle},
                                           {"capacity", sums->capacity},
                                           {"over", over},
                                           {"requested", usage->last_refusal.record.requested}}};
    if (over && sums->neighbours >= over) {
        uint64_t others = neighbours_of(&usage->last_refusal);
        finding.kind = "card-full";
        finding.text =
            alloc_text("%s Other jobs held %s of the card; without them it would have fitted.",
                       opening, SIZE_TEXT(others));
        finding.advice = "Use a GPU with more free memory. A higher limit would not help.";
        finding.evidence[5] = (struct evidence){"held_by_others", others};
    } else if (over) {
        finding.kind = "over-limit";
        describe_over_limit(&finding, usage, opening, over);
    } else if (sums->idle) {
        finding.kind = "fragmentation";
        finding.text = alloc_text("%s It would have fitted, but %s lay idle in the pool, in pieces "
                                  "that could not serve it.",
                                  opening, SIZE_TEXT(sums->idle));
        finding.advice = advice_on_fragmentation(usage);
    }
    return finding;
}

struct finding find_failure(const struct usage *usage)
{
    const struct refusal *refusal = &usage->last_refusal;
    if (!usage->has_failed)
        return NO_FINDING;
    const char *failed =
        alloc_text("A request for %s from %s failed", SIZE_TEXT(refusal->record.requested),
                   phrase_origin(refusal->stack, usage->process));
    struct sums sums;
    struct finding finding = {.evidence = {{"requested", refusal->record.requested}}};
    if (usage_is_opaque(usage)) {
        finding.kind = "out-of-memory";
        finding.text =
            alloc_text("%s, with %s charged. The log does not show how much of %s's pool was in "
                       "use, so it cannot tell a limit that is too low from fragmentation.",
                       failed, SIZE_TEXT(refusal->job_charged), usage->framework->name);
        finding.advice = "Hold less at once, as with a smaller batch, or request more.";
    } else if (add_up(refusal, &sums)) {
        finding = explain(usage, &sums, failed);
    } else if (refusal->record.scope == LOG_SCOPE_POOL && !refusal->has_cause) {
        const char *advice = usage->framework->advice.own_limit;
        finding.kind = "framework-limit";
        finding.text =
            alloc_text("%s with %s in use, and the driver was never asked: %s refused it itself.",
                       failed, SIZE_TEXT(refusal->record.charged), usage->framework->name);
        finding.advice = advice ? advice : framework_pytorch.advice.own_limit;
    }
    finding.stack = refusal->stack;
    finding.moment = MOMENT_REFUSAL;
    return finding;
}
