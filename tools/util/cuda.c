#include "util/cuda.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    START_SECONDS = 60
};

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

static bool ask_driver(struct gpu_list *list)
{
    if (!CUDA(cuInit) || CUDA(cuInit)(0) != CUDA_SUCCESS ||
        CUDA(cuDeviceGetCount)(&list->count) != CUDA_SUCCESS || list->count > LOG_GPU_MAX)
        return false;
    for (int i = 0; i < list->count; i++)
        if (cuda_uuid(&list->uuids[i], i) != CUDA_SUCCESS)
            return false;
    return true;
}

static void ask_in_child(struct gpu_list *list)
{
    *list = (struct gpu_list){.count = -1};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return;
    pid_t child = fork();
    if (child == 0) {
        alarm(START_SECONDS);
        _exit(!ask_driver(list) || write(ends[1], list, sizeof *list) < 0);
    }
    close(ends[1]);
    if (read(ends[0], list, sizeof *list) != sizeof *list)
        list->count = -1;
    close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
}

const struct gpu_list *cuda_gpus(void)
{
    static struct gpu_list list;
    static bool was_asked;
    if (!was_asked)
        ask_in_child(&list);
    was_asked = true;
    return &list;
}
