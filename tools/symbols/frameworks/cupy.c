#include "symbols/framework.h"

const struct framework framework_cupy = {
    .name = "CuPy",
    .paths = {"-packages/cupy"},
    .has_pool = true,
};
