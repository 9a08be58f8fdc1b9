#include "symbols/framework.h"

/* A compiled function's temporaries are its step's working memory. */
static enum phase phase_of_operation(const struct node *node)
{
    return node->file && strcmp(node->file, "temporaries") == 0 ? PHASE_FORWARD : PHASE_OTHER;
}

static bool is_whole_call(const struct stack *stack)
{
    return stack->shape &&
           (strcmp(stack->shape, "temporaries") == 0 || strcmp(stack->shape, "results") == 0);
}

static const char *advice_on(const char *cause, const struct stack *stack)
{
    if (strcmp(cause, "activations") == 0 && stack->shape && strcmp(stack->shape, "results") == 0)
        return "If its results replace its arguments, as new weights do, pass donate_argnums to "
               "jax.jit. Otherwise return less, or use a smaller batch.";
    return NULL;
}

const struct framework framework_jax = {
    .name = "JAX",
    .paths = {"/xla_cuda_plugin", "-packages/jax/", "-packages/jaxlib/"},
    .has_pool = true,
    .has_tensor_layer = true,
    .takes_pool_at_once = true,
    .pool_percent = 75,
    .phase_of_operation = phase_of_operation,
    .is_whole_call = is_whole_call,
    .advice_on = advice_on,
    .advice.growth =
        "Keep float(x) or jax.device_get(x) instead, or drop each one when it is done with.",
    .advice.activations = "Use a smaller batch or shorter sequences; gradient accumulation makes "
                          "up for the batch. Or use jax.checkpoint, or bfloat16.",
    .advice.fragmentation =
        "Set XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async and XLA_PYTHON_CLIENT_PREALLOCATE=false.",
    .advice.own_limit = "Look for XLA_CLIENT_MEM_FRACTION.",
    .advice.preallocation =
        "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, and it takes only what it needs.",
};
