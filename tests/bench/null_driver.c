/* The baseline: a driver whose allocation and free each take an uncontended mutex, and no more. */
#include <pthread.h>

#include "simulator/api.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUdeviceptr next = 4 * GIB;

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes)
{
    pthread_mutex_lock(&lock);
    *address = next;
    next += bytes;
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address)
{
    pthread_mutex_lock(&lock);
    pthread_mutex_unlock(&lock);
    return CUDA_SUCCESS;
}

#define ANSWERS(name, parameters, ...)                                                             \
    CUresult name parameters                                                                       \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        return CUDA_SUCCESS;                                                                       \
    }

ANSWERS(cuInit, (unsigned flags), (void)flags)
ANSWERS(cuCtxGetCurrent, (CUcontext * context), *context = (CUcontext)&lock)
ANSWERS(cuCtxGetDevice, (CUdevice * device), *device = 0)
ANSWERS(cuDeviceTotalMem_v2, (size_t * bytes, CUdevice device), *bytes = 1024 * GIB)
ANSWERS(cuDeviceGetUuid, (CUuuid * uuid, CUdevice device), *uuid = (CUuuid){{1}})
ANSWERS(cuDeviceGetName, (char *name, int room, CUdevice device), *name = '\0')
ANSWERS(cuDevicePrimaryCtxGetState, (CUdevice device, unsigned *flags, int *active), *active = 1)
ANSWERS(cuStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status), *status = 0)
ANSWERS(cuDeviceGetMemPool, (CUmemoryPool * pool, CUdevice device), *pool = (CUmemoryPool)&lock)
ANSWERS(cuMemPoolGetAttribute, (CUmemoryPool pool, CUmemPool_attribute attribute, void *value),
        *(uint64_t *)value = 32 * MIB)
ANSWERS(cuMemAllocAsync, (CUdeviceptr * address, size_t bytes, CUstream stream),
        cuMemAlloc_v2(address, bytes))
ANSWERS(cuMemFreeAsync, (CUdeviceptr address, CUstream stream), cuMemFree_v2(address))
