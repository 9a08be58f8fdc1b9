/* Which framework a process uses, from the stacks of what it took from the driver. */
#ifndef VRAMCAP_FRAMEWORK_H
#define VRAMCAP_FRAMEWORK_H

#include "symbols/stacks.h"

enum framework {
    FRAMEWORK_NONE,
    FRAMEWORK_PYTORCH,
    FRAMEWORK_TENSORFLOW,
    FRAMEWORK_JAX,
    FRAMEWORK_CUPY,
    FRAMEWORK_NUMBA,
};

/* That of the innermost frame that belongs to one. */
enum framework framework_of(const struct stack *stack);

const char *framework_name(enum framework framework);

/* PyTorch's name for the operation, or the backward node, that the frames are in; or null. */
const char *framework_pytorch_op(const struct frames *frames);

#endif
