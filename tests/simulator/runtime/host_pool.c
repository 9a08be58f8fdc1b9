/* Makes a CPU build of TensorFlow take as much from the GPU as its host pool takes from the host,
 * so that the pool is seen as a GPU's. */
#include <dlfcn.h>

#include "core/base/util.h"

#define ALLOCATE "_ZN10tensorflow17BasicCPUAllocator5AllocEmmPm"

typedef void *allocate_function(void *self, size_t alignment, size_t bytes, size_t *taken);
EXPORTED allocate_function allocate __asm__(ALLOCATE);

void *allocate(void *self, size_t alignment, size_t bytes, size_t *taken)
{
    int (*take)(void **, size_t) = dlsym(RTLD_DEFAULT, "cudaMalloc");
    allocate_function *real =
        dlsym(dlopen("libtensorflow_framework.so.2", RTLD_LAZY | RTLD_NOLOAD), ALLOCATE);
    void *on_card;
    return take(&on_card, bytes) == 0 ? real(self, alignment, bytes, taken) : NULL;
}
