/* Like TensorFlow: exports its own functions with the driver's names, and calls them itself. */
#include "e2e/programs/job.h"

CUresult cuInit(unsigned flags)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    __typeof__(cuInit) *real = driver ? dlsym(driver, "cuInit") : NULL;
    return real ? real(flags) : CUDA_ERROR_SHARED_OBJECT_INIT_FAILED;
}

CUresult start_through_stub(void)
{
    return cuInit(0);
}
