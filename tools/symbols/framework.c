#include "symbols/framework.h"

#include "core/base/text.h"

enum framework framework_of(const struct stack *stack)
{
    static const struct {
        const char *part;
        enum framework framework;
    } signs[] = {
        {"/libc10", FRAMEWORK_PYTORCH},           {"-packages/torch/", FRAMEWORK_PYTORCH},
        {"/libtensorflow", FRAMEWORK_TENSORFLOW}, {"-packages/tensorflow/", FRAMEWORK_TENSORFLOW},
        {"/xla_cuda_plugin", FRAMEWORK_JAX},      {"-packages/jax/", FRAMEWORK_JAX},
        {"-packages/jaxlib/", FRAMEWORK_JAX},     {"-packages/cupy", FRAMEWORK_CUPY},
        {"-packages/numba", FRAMEWORK_NUMBA},
    };
    LIST_EACH(frame, stack->frames.list) {
        const char *path = frame->is_python ? frame->file : frame->module;
        for (size_t i = 0; path && i < COUNT_OF(signs); i++)
            if (strstr(path, signs[i].part))
                return signs[i].framework;
    }
    return FRAMEWORK_NONE;
}

const char *framework_name(enum framework framework)
{
    static const char *const names[] = {"the framework", "PyTorch", "TensorFlow",
                                        "JAX",           "CuPy",    "Numba"};
    return names[framework];
}

/* The last name before `method` in a function that starts with `space`, or null. */
static const char *owner_of(const char *function, const char *space, const char *method)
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

/* The outermost is what the user called. A backward node says more than the operations in it. */
const char *framework_pytorch_op(const struct frames *frames)
{
    for (size_t i = frames->list.count; i--;) {
        const char *function = frames->list.items[i].function;
        const char *node = owner_of(function, "torch::autograd::", "::apply");
        if (node)
            return node;
        const char *op = owner_of(function, "at::_ops::", "::call");
        if (op)
            return alloc_text("aten::%s", op);
    }
    return NULL;
}
