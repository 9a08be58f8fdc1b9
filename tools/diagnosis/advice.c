/* Words a verdict's advice: the chosen remedy, what it saves, and at most one other remedy. */
#include "core/base/size.h"
#include "diagnosis/explain.h"
#include "replay/phrase.h"

static const char *saving_of(const struct verdict *verdict)
{
    const struct proposal *first = &verdict->choice.first;
    uint64_t working = verdict->held.parts[REASON_WORKING].bytes;
    if (first->sure_saving)
        return alloc_text(" That frees %s.", SIZE_TEXT(first->sure_saving));
    switch (first->remedy) {
    case REMEDY_TRAINING_BATCH:
    case REMEDY_BATCH:
    case REMEDY_SHORTER:
    case REMEDY_SMALLER_IMAGES:
        return alloc_text(" That frees up to %s%s. Halving may not be enough.",
                          SIZE_TEXT(verdict->bytes),
                          verdict->bytes == working ? ", and shrinks the request that failed" : "");
    case REMEDY_NO_GRAPH:
    case REMEDY_WAKE_CHECKPOINTS:
    case REMEDY_CHECKPOINTS:
    case REMEDY_HALF_ACTIVATIONS:
        return alloc_text(
            " That frees up to %s.",
            SIZE_TEXT(first->remedy == REMEDY_HALF_ACTIVATIONS ? working / 2 : working));
    case REMEDY_LESS_STATE:
    case REMEDY_FREEZE:
    case REMEDY_HALF_WEIGHTS:
        return alloc_text(" That frees %s %s.",
                          verdict->held.phase == PHASE_BUILD ? "over" : "up to",
                          SIZE_TEXT(first->off_update));
    default:
        return "";
    }
}

const struct trait *explain_point_at_trait(struct verdict *verdict, enum log_trait kind)
{
    const struct trait *trait = walk_trait(verdict->held.walk, kind);
    size_t length = strcspn(trait->name, "[");
    verdict->holder = length ? alloc_span((struct span){trait->name, length}) : NULL;
    verdict->place = trait->line.file ? &trait->line : verdict->place;
    return trait;
}

void explain_advice(struct verdict *verdict, const struct stack *stack, const struct holder *holder,
                    const char *name)
{
    struct remedy_subject subject = {verdict->usage, stack, holder, name};
    const struct choice *choice = &verdict->choice;
    struct remedy_row row = remedy_find(choice->first.remedy, subject);
    const struct frame *setting =
        row.setting ? walk_setting(&verdict->usage->process->walk, row.setting) : NULL;
    verdict->place = setting ? setting : verdict->place;
    verdict->to_host = row.moves_to_host ? verdict->bytes : 0;

    const char *more = "";
    struct remedy_subject other = {verdict->usage, .stack = stack};
    if (choice->also.cause)
        more = phrase_led_by(" That alone is not likely to be enough, so also",
                             remedy_find(choice->also.remedy, other).text);
    else if (choice->instead.cause)
        more = phrase_led_by(" Or", remedy_find(choice->instead.remedy, other).text);
    else if (!choice->is_enough && verdict->demand.step_lack)
        more = " It may not be enough.";
    verdict->advice = alloc_text("%s%s%s", row.text, saving_of(verdict), more);
}
