/* The words for a step whose own working memory does not fit. */
#include "diagnosis/explain.h"

#include "core/base/size.h"
#include "diagnosis/line.h"
#include "replay/phrase.h"

/* A compiled function asks for all that it needs at once. */
static void explain_whole_call(struct verdict *verdict)
{
    const struct stack *refused = verdict->held.refusal->stack;
    verdict->headline = alloc_text("One step's working memory does not fit: %s needs %s, mostly "
                                   "for its %s, beside %s of arrays.",
                                   refused->op, SIZE_TEXT(verdict->bytes), refused->shape,
                                   SIZE_TEXT(verdict->held.total));
    explain_advice(verdict, refused, NULL, NULL);
}

static void explain_untrained(struct verdict *verdict)
{
    const struct trait *trait = walk_trait(verdict->held.walk, LOG_TRAIT_UNTRAINED);
    const struct stack *stack = verdict->held.trait_sites[LOG_TRAIT_UNTRAINED]->stack;
    const struct frame *call = line_naming(stack, trait->name, verdict->usage->process);
    verdict->place = call ? call : line_to_change(stack, verdict->usage->process);
    verdict->holder = trait->name;
    verdict->headline =
        alloc_text("%s is the autograd graph of `%s`, a %s that no optimiser trains.",
                   SIZE_TEXT(verdict->bytes), trait->name, trait->title);
    explain_advice(verdict, stack, NULL, trait->name);
}

static const char *headline_of_step(const struct verdict *verdict)
{
    const struct breakdown *held = &verdict->held;
    uint64_t working = held->parts[REASON_WORKING].bytes;
    if (verdict->choice.first.remedy == REMEDY_NO_GRAPH)
        return alloc_text("This call builds an autograd graph, and nothing shows that a backward "
                          "pass will use it. Its working memory had reached %s.",
                          SIZE_TEXT(working));
    if (verdict->choice.first.remedy == REMEDY_WAKE_CHECKPOINTS)
        return alloc_text(
            "Checkpointing is turned on, but is not running, so the step kept all its "
            "activations: they had reached %s.",
            SIZE_TEXT(working));
    uint64_t model = held->parts[REASON_MODEL].bytes;
    return alloc_text("One step's working memory does not fit: it had reached %s%s.",
                      SIZE_TEXT(working),
                      model ? alloc_text(", beside %s for the model", SIZE_TEXT(model)) : "");
}

void explain_activations(struct verdict *verdict)
{
    const struct breakdown *held = &verdict->held;
    const struct stack *refused = held->refusal->stack;
    if (framework_shows(refused, SIGN_WHOLE_CALL)) {
        explain_whole_call(verdict);
        return;
    }
    if (verdict->choice.first.remedy == REMEDY_NO_GRAPH_OF_MODEL) {
        explain_untrained(verdict);
        return;
    }
    const struct part *working = &held->parts[REASON_WORKING];
    const struct process *process = verdict->usage->process;
    const struct stack *stack =
        working->site && working->site->stack->place ? working->site->stack : refused;
    /* If the job calls its layers in a loop, the innermost loop is that one. The line to change is
     * in the loop of steps, which is where the batch, the oldest working block, was made. */
    const struct stack *step =
        held->calls_layers_directly && working->first_site && working->first_site->stack->place
            ? working->first_site->stack
        : refused->place && held->phase == PHASE_FORWARD ? refused
                                                         : stack;
    verdict->place = line_to_change(step, process);
    verdict->headline = headline_of_step(verdict);
    verdict->evidence =
        held->batch_growth >= BATCH_GROWTH_MIN
            ? alloc_text("This batch's tensors were %.1f times the size of the largest before.",
                         held->batch_growth)
            : alloc_text("The most was made at %s.", phrase_maker(stack, process));
    if (held->walk && held->walk->input && *held->walk->input)
        verdict->evidence =
            alloc_text("The model's input was %s. %s", held->walk->input, verdict->evidence);
    explain_advice(verdict, refused->place ? refused : stack, NULL, NULL);
}

void explain_one_request(struct verdict *verdict)
{
    const struct part *working = &verdict->held.parts[REASON_WORKING];
    bool was_made = working->largest > verdict->held.refusal->record.requested;
    const struct stack *stack =
        was_made ? working->largest_site->stack : verdict->held.refusal->stack;
    const struct holder *holder = was_made ? working->holder : NULL;
    verdict->place = stack->place;
    verdict->headline = alloc_text(
        "One %s of %s, from %s, dwarfs all else%s.",
        usage_inner_layer(verdict->usage) == LAYER_TENSOR || verdict->usage->tensor_failures
            ? "tensor"
            : "block",
        SIZE_TEXT(verdict->bytes), phrase_maker(stack, verdict->usage->process),
        holder ? alloc_text(": it is %s", holder->largest) : "");
    verdict->evidence =
        alloc_text("The rest came to %s.",
                   SIZE_TEXT(sub_u64(verdict->held.total, was_made ? verdict->bytes : 0)));
    explain_advice(verdict, stack, NULL, NULL);
}
