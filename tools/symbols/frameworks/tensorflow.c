#include "symbols/framework.h"

/* TensorFlow names the variables of an optimiser's state after the optimiser. */
static bool is_adam_state(const struct stack *stack)
{
    return stack->op && (strstr(stack->op, "/Adam/") || strstr(stack->op, "/Adam_1/"));
}

const struct framework framework_tensorflow = {
    .name = "TensorFlow",
    .paths = {"/libtensorflow", "-packages/tensorflow/"},
    .has_pool = true,
    .has_tensor_layer = true,
    .takes_pool_at_once = true,
    .is_adam_state = is_adam_state,
    .advice.fragmentation = "Set TF_GPU_ALLOCATOR=cuda_malloc_async.",
    .advice.preallocation = "Set TF_FORCE_GPU_ALLOW_GROWTH=true, and it takes only what it needs.",
};
