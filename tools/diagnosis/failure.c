/* The arithmetic of a fatal refusal, as a finding: over-limit, fragmentation, card-full or
 * framework-limit; or just out-of-memory, where the log cannot tell. */
#include "diagnosis/rules.h"

static const char *kind_of(const struct verdict *verdict)
{
    enum cause cause = verdict->cause;
    if (cause == CAUSE_FRAGMENTATION || cause == CAUSE_CARD_FULL || cause == CAUSE_FRAMEWORK_LIMIT)
        return verdict_cause_name(cause);
    return verdict->shortage.bound ? "over-limit" : "out-of-memory";
}

struct finding find_failure(const struct usage *usage, const struct verdict *verdict)
{
    if (!usage->has_failed)
        return NO_FINDING;
    const struct shortage *sums = &verdict->shortage;
    struct finding finding = {
        .kind = kind_of(verdict),
        .stack = usage->last_refusal.stack,
        .text = alloc_text("%s %s", verdict->headline, verdict->evidence),
        .advice = verdict->advice,
        .evidence = {{"requested", usage->last_refusal.record.requested},
                     {sums->bound ? "in_use" : NULL, sums->in_use},
                     {"idle", sums->idle},
                     {"capacity", sums->capacity},
                     {"over", sums->over},
                     {verdict->cause == CAUSE_CARD_FULL ? "held_by_others" : NULL, verdict->bytes}},
        .moment = MOMENT_REFUSAL,
    };
    return finding;
}
