/* A library that allocates in its constructor, under the loader's lock, and in a function whose
 * name is NAME. Two are built, so that one can take the other's addresses. */
#include "e2e/programs/job.h"

#ifndef NAME
#define NAME plugin
#endif

__attribute__((noinline)) void NAME(void)
{
    CUdeviceptr address;
    OK(cuMemAlloc_v2(&address, 6 * MIB));
    OK(cuMemFree_v2(address));
}

void work(void)
{
    NAME();
}

/* Asks for a block, and keeps it. */
int fits(unsigned mebibytes)
{
    CUdeviceptr address;
    return cuMemAlloc_v2(&address, mebibytes * MIB) == CUDA_SUCCESS;
}

__attribute__((constructor)) static void at_load(void)
{
    CUdeviceptr address;
    if (cuMemAlloc_v2(&address, KIB) == CUDA_SUCCESS)
        OK(cuMemFree_v2(address));
}

/* What this library's own scope gives. */
void *look_up(void *handle, const char *name)
{
    return dlsym(handle, name);
}
