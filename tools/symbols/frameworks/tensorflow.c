#include "symbols/framework.h"

static const struct phase_rule phase_rules[] = {
    {"/keras/src/optimizers/", NULL, PHASE_OPTIMIZER, false},
    {"/tensorflow/python/ops/resource_variable_ops.py", "_init_from_args", PHASE_BUILD, false},
    {0},
};

/* TensorFlow names the variables of an optimiser's state after the optimiser. */
static bool is_optimizer_state(const struct stack *stack)
{
    return stack->op && (strstr(stack->op, "/Adam/") || strstr(stack->op, "/Adam_1/"));
}

/* The operations of a graph have scopes, and those that run eagerly have none. */
static enum phase phase_of_operation(const struct node *node)
{
    const char *name = node->function;
    if (strstr(name, "Adam"))
        return PHASE_OPTIMIZER;
    if (text_starts(name, "gradient"))
        return PHASE_BACKWARD;
    if (text_ends(name, "/Assign") || strstr(name, "/Initializer/") ||
        text_starts(name, "random_uniform") || text_starts(name, "truncated_normal"))
        return PHASE_BUILD;
    return strchr(name, '/') ? PHASE_FORWARD : PHASE_OTHER;
}

static const char *advice_on(const char *cause, const struct stack *stack)
{
    if (strcmp(cause, "one-request") == 0 && stack->op && strstr(stack->op, "_EagerConst"))
        return "A NumPy array is copied to the GPU whole, whatever the batch size. Feed it from a "
               "generator, or make the tensor under tf.device(\"CPU\").";
    return NULL;
}

const struct framework framework_tensorflow = {
    .name = "TensorFlow",
    .paths = {"/libtensorflow", "-packages/tensorflow/"},
    .has_pool = true,
    .has_tensor_layer = true,
    .takes_pool_at_once = true,
    .held_back_of_little = 225 * MIB,
    .phase_rules = phase_rules,
    .phase_of_operation = phase_of_operation,
    .is_optimizer_state = is_optimizer_state,
    .advice_on = advice_on,
    .advice.growth = "Move each result to the host as it is made, as by calling predict on a part "
                     "of the data at a time.",
    .advice.fragmentation = "Set TF_GPU_ALLOCATOR=cuda_malloc_async.",
    .advice.preallocation = "Set TF_FORCE_GPU_ALLOW_GROWTH=true, and it takes only what it needs.",
};
