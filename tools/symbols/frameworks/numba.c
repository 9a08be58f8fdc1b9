#include "symbols/framework.h"

const struct framework framework_numba = {
    .name = "Numba",
    .paths = {"-packages/numba"},
};
