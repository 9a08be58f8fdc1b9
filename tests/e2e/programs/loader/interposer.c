/* Another preload, which counts allocations and passes them on. */
#include "e2e/programs/job.h"

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    __typeof__(cuMemAlloc_v2) *next = dlsym(RTLD_NEXT, "cuMemAlloc_v2");
    if (bytes >= GIB)
        printf("interposed ");
    return next(address, bytes);
}
