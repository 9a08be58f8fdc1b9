#include "symbols/framework.h"

/* The last name before `method` in a function that starts with `space`, or null. */
static const char *class_of(const char *function, const char *space, const char *method)
{
    const char *end = function && text_starts(function, space) ? strchr(function, '(') : NULL;
    if (!end || (size_t)(end - function) < strlen(space) + strlen(method))
        return NULL;
    end -= strlen(method);
    if (!text_starts(end, method))
        return NULL;
    const char *start = end;
    while (start[-1] != ':')
        start--;
    return alloc_text("%.*s", (int)(end - start), start);
}

/* Operations call each other, and the outermost is the one that the user called. In a backward
 * pass the autograd node's name says more than the operations that it runs. */
static const char *operation(const struct frames *frames)
{
    for (size_t i = frames->list.count; i--;) {
        const char *function = frames->list.items[i].function;
        const char *node = class_of(function, "torch::autograd::", "::apply");
        if (node)
            return node;
        const char *op = class_of(function, "at::_ops::", "::call");
        if (op)
            return alloc_text("aten::%s", op);
    }
    return NULL;
}

static const char *advice_on_large(const char *op)
{
    static const struct {
        const char *start;
        const char *advice;
    } advices[] = {
        {"aten::index",
         "Indexing by a tensor copies what it selects. Index in smaller pieces, or use a "
         "slice, which is a view."},
        {"aten::repeat", "Repeating copies. Use expand, which is a view."},
        {"aten::cat",
         "Joining copies all the parts. Fill one tensor in place, or join them on the host."},
        {"aten::stack",
         "Joining copies all the parts. Fill one tensor in place, or join them on the host."},
    };
    for (size_t i = 0; op && i < COUNT_OF(advices); i++)
        if (text_starts(op, advices[i].start))
            return advices[i].advice;
    return NULL;
}

static bool is_adam_state(const struct stack *stack)
{
    LIST_EACH(frame, stack->frames.list)
        if (frame->file && strstr(frame->file, "/optim/adam") && frame->function &&
            strcmp(frame->function, "_init_group") == 0)
            return true;
    return false;
}

static bool is_pool_segment(const struct stack *stack)
{
    LIST_EACH(frame, stack->frames.list)
        if (frame->module && text_starts(text_file_name(frame->module), "libc10_cuda"))
            return true;
    return false;
}

const struct framework framework_pytorch = {
    .name = "PyTorch",
    .paths = {"/libc10", "-packages/torch/"},
    .has_pool = true,
    .has_tensor_layer = true,
    .operation = operation,
    .is_adam_state = is_adam_state,
    .is_pool_segment = is_pool_segment,
    .advice_on_large = advice_on_large,
    .advice.fragmentation = "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
    .advice.growth = "Look for a list or a running total that keeps tensors; keep .item() or "
                     ".detach().cpu() instead.",
    .advice.idle_pool = "Give it a lower limit: PyTorch empties its cache before it fails.",
    .advice.own_limit = "Look for a call such as torch.cuda.set_per_process_memory_fraction.",
};
