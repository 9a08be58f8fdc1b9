#include "symbols/framework.h"

#define ADDRESS_OF(name) &framework_##name,
static const struct framework *const frameworks[] = {FRAMEWORKS(ADDRESS_OF)};

const struct framework framework_none = {.name = "the framework"};

static const struct framework *owner_of(const struct frame *frame)
{
    const char *path = frame->is_python ? frame->file : frame->module;
    for (size_t i = 0; path && i < COUNT_OF(frameworks); i++)
        for (const char *const *part = frameworks[i]->paths; *part; part++)
            if (strstr(path, *part))
                return frameworks[i];
    return NULL;
}

const struct framework *framework_of(const struct stack *stack)
{
    const struct framework *owner = NULL;
    for (size_t i = 0; !owner && i < stack->frames.list.count; i++)
        owner = owner_of(&stack->frames.list.items[i]);
    return owner ? owner : &framework_none;
}

bool framework_has_frame(const struct frame *frame)
{
    return owner_of(frame) != NULL;
}

/* The first answer that is not zero. */
#define ASK_EACH(question, ...)                                                                    \
    __typeof__(frameworks[0]->question(__VA_ARGS__)) answer = 0;                                   \
    for (size_t i = 0; !answer && i < COUNT_OF(frameworks); i++)                                   \
        if (frameworks[i]->question)                                                               \
            answer = frameworks[i]->question(__VA_ARGS__);                                         \
    return answer

const char *framework_operation(const struct frames *frames)
{
    ASK_EACH(operation, frames);
}

bool framework_is_optimizer_state(const struct stack *stack)
{
    ASK_EACH(is_optimizer_state, stack);
}

bool framework_is_whole_call(const struct stack *stack)
{
    ASK_EACH(is_whole_call, stack);
}

bool framework_is_pool_segment(const struct stack *stack)
{
    ASK_EACH(is_pool_segment, stack);
}

const char *framework_advice_on(const char *cause, const struct stack *stack)
{
    ASK_EACH(advice_on, cause, stack);
}

static enum phase phase_of_operation(const struct node *node)
{
    ASK_EACH(phase_of_operation, node);
}

/* The outermost phase holds, but a model may be called from any other, and an optimiser may call
 * back into the training step. */
enum phase framework_phase(const struct node *parent, const struct node *node)
{
    enum phase outer = parent ? parent->phase : PHASE_OTHER;
    if (node->type == LOG_OP_FRAME && !outer)
        return phase_of_operation(node);
    if (node->type != LOG_PYTHON_FRAME || outer == PHASE_FORWARD || outer == PHASE_BACKWARD)
        return outer;
    for (size_t i = 0; i < COUNT_OF(frameworks); i++)
        for (const struct phase_rule *rule = frameworks[i]->phase_rules; rule && rule->file; rule++)
            if ((!outer || rule->phase == PHASE_FORWARD || !rule->phase) &&
                !(rule->is_thread_root && parent) &&
                (!rule->function || strcmp(node->function, rule->function) == 0) &&
                strstr(node->file, rule->file))
                return rule->phase;
    return outer;
}
