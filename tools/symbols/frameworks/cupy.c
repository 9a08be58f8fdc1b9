#include "symbols/framework.h"

static bool is_pool_segment(const struct stack *stack)
{
    LIST_EACH(frame, stack->frames.list)
        if (frame->module && strstr(frame->module, "/cupy/cuda/memory."))
            return true;
    return false;
}

const struct framework framework_cupy = {
    .name = "CuPy",
    .paths = {"-packages/cupy"},
    .has_pool = true,
    .is_pool_segment = is_pool_segment,
    .advice.growth = "Keep .get() of each instead, which is on the host, or drop each one when it "
                     "is done with.",
    .advice.fragmentation =
        "Small arrays have been cut from large freed blocks, and pin them. Call "
        "cupy.get_default_memory_pool().free_all_blocks() after deleting a large array.",
};
