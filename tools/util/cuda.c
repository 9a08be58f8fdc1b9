#include "util/cuda.h"

#include <dlfcn.h>
#include <unistd.h>

#include "util/child.h"

#define START_TIME (60 * SECOND)

void *cuda_find(const char *name)
{
    void *library =
        dlopen(text_starts(name, "nvml") ? "libnvidia-ml.so.1" : "libcuda.so.1", RTLD_LAZY);
    return library ? dlsym(library, name) : NULL;
}

CUresult cuda_uuid(struct uuid *uuid, CUdevice ordinal)
{
    __typeof__(cuDeviceGetUuid) *get_uuid =
        CUDA(cuDeviceGetUuid_v2) ? CUDA(cuDeviceGetUuid_v2) : CUDA(cuDeviceGetUuid);
    return get_uuid((CUuuid *)uuid, ordinal);
}

/* Where this command is itself wrapped, dlsym would give the hook, which shows a smaller card. */
static CUresult whole_size(size_t *total, CUdevice ordinal)
{
    void *(*find)(void *, const char *) = dlvsym(RTLD_DEFAULT, "dlsym", FIRST_GLIBC);
    __typeof__(cuDeviceTotalMem_v2) *ask =
        find(dlopen("libcuda.so.1", RTLD_LAZY), "cuDeviceTotalMem_v2");
    return ask(total, ordinal);
}

static bool ask_driver(struct gpu_list *list)
{
    if (!CUDA(cuInit) || CUDA(cuInit)(0) != CUDA_SUCCESS ||
        CUDA(cuDeviceGetCount)(&list->count) != CUDA_SUCCESS || list->count > LOG_GPU_MAX)
        return false;
    for (int i = 0; i < list->count; i++)
        if (cuda_uuid(&list->uuids[i], i) != CUDA_SUCCESS ||
            whole_size(&list->totals[i], i) != CUDA_SUCCESS)
            return false;
    return true;
}

static int write_gpus(const void *nothing, int output)
{
    (void)nothing;
    struct gpu_list list = {0};
    return !ask_driver(&list) || write(output, &list, sizeof list) < 0;
}

const struct gpu_list *cuda_gpus(void)
{
    static struct gpu_list list;
    static bool was_asked;
    if (!was_asked && child_run((struct child){write_gpus, NULL, &list, sizeof list, START_TIME}))
        list.count = -1;
    was_asked = true;
    return &list;
}
