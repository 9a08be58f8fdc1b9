#include "symbols/framework.h"

const struct framework framework_jax = {
    .name = "JAX",
    .paths = {"/xla_cuda_plugin", "-packages/jax/", "-packages/jaxlib/"},
    .has_pool = true,
    .pool_percent = 75,
    .advice.preallocation =
        "Set XLA_PYTHON_CLIENT_PREALLOCATE=false, or change the share with "
        "XLA_CLIENT_MEM_FRACTION. XLA_PYTHON_CLIENT_ALLOCATOR=platform is slow, but shows "
        "every buffer here.",
};
