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

/* The first answer that is not zero. */
#define ASK_EACH(question, about)                                                                  \
    __typeof__(frameworks[0]->question(about)) answer = 0;                                         \
    for (size_t i = 0; !answer && i < COUNT_OF(frameworks); i++)                                   \
        if (frameworks[i]->question)                                                               \
            answer = frameworks[i]->question(about);                                               \
    return answer

const char *framework_operation(const struct frames *frames)
{
    ASK_EACH(operation, frames);
}

bool framework_is_adam_state(const struct stack *stack)
{
    ASK_EACH(is_adam_state, stack);
}

bool framework_is_pool_segment(const struct stack *stack)
{
    ASK_EACH(is_pool_segment, stack);
}

const char *framework_advice_on_large(const char *operation)
{
    ASK_EACH(advice_on_large, operation);
}
