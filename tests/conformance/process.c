/* Beliefs about start-up, lookup, contexts, modules and NVML. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/check.h"

BELIEF(a_lookup_gives_the_exported_function_of_that_version)
{
    void *function;
    OK(cuGetProcAddress_v2, "cuMemAlloc", &function, 3010, 0, NULL);
    EXPECT(function, CU(cuMemAlloc));
    OK(cuGetProcAddress, "cuMemAlloc", &function, 11030, 0);
    EXPECT(function, CU(cuMemAlloc_v2));
    OK(cuGetProcAddress_v2, "cuCtxCreate", &function, 12000, 0, NULL);
    EXPECT(function, CU(cuCtxCreate_v3));
    OK(cuGetProcAddress_v2, "cuMemAllocAsync", &function, 12000,
       CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL);
    EXPECT(function, CU(cuMemAllocAsync_ptsz));
}

BELIEF(a_lookup_of_an_unknown_name_fails_differently_in_the_two_forms)
{
    void *function = &function;
    CUdriverProcAddressQueryResult status;
    EXPECT(CU(cuGetProcAddress)("cuNothing", &function, 12000, 0), CUDA_ERROR_NOT_FOUND);
    OK(cuGetProcAddress_v2, "", &function, 12000, 0, &status);
    EXPECT(function, NULL);
    EXPECT(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}

BELIEF(a_child_forked_after_the_start_cannot_use_the_driver)
{
    check_start();
    CUdeviceptr address;
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit((int)(CU(cuInit)(0) * 10 + CU(cuMemAlloc_v2)(&address, MIB)));
    waitpid(child, &status, 0);
    EXPECT(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED * 11);
}

/* A sanitizer itself has no room under such a limit. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
BELIEF(the_start_fails_as_out_of_memory_under_a_small_address_space_limit)
{
    __typeof__(cuInit) *start = CU(cuInit);
    setrlimit(RLIMIT_AS, &(struct rlimit){2 * GIB, 2 * GIB});
    EXPECT(start(0), CUDA_ERROR_OUT_OF_MEMORY);
}
#endif

BELIEF(the_primary_context_lives_until_its_last_release)
{
    CUcontext context = check_start();
    unsigned flags;
    int active;
    OK(cuDevicePrimaryCtxRetain, &context, 0);
    EXPECT(check_taken(), 0);
    OK(cuDevicePrimaryCtxRelease_v2, 0);
    OK(cuDevicePrimaryCtxGetState, 0, &flags, &active);
    EXPECT(active, true);
    OK(cuDevicePrimaryCtxRelease_v2, 0);
    OK(cuDevicePrimaryCtxGetState, 0, &flags, &active);
    EXPECT(active, false);
}

BELIEF(a_reset_frees_the_primary_contexts_blocks_and_leaves_it_inactive)
{
    CUcontext context = check_start();
    CUdeviceptr address;
    unsigned flags;
    int active;
    OK(cuMemAlloc_v2, &address, 256 * MIB);
    OK(cuDevicePrimaryCtxReset_v2, 0);
    OK(cuDevicePrimaryCtxGetState, 0, &flags, &active);
    EXPECT(active, false);
    OK(cuDevicePrimaryCtxRetain, &context, 0);
    OK(cuCtxSetCurrent, context);
    EXPECT_BETWEEN(llabs(check_taken()), 0, 8 * MIB);
}

BELIEF(a_modules_data_takes_memory_by_the_time_its_address_is_known)
{
    check_start();
    CUmodule module;
    CUdeviceptr address;
    size_t bytes;
    OK(cuModuleLoadData, &module,
       ".version 6.0\n.target sm_50\n.address_size 64\n.visible .global .b8 table[67108864];\n");
    OK(cuModuleGetGlobal_v2, &address, &bytes, module, "table");
    int64_t taken = check_taken();
    EXPECT_BETWEEN(taken, 64 * MIB, 72 * MIB);
    OK(cuModuleUnload, module);
    EXPECT_BETWEEN(-check_taken(), 64 * MIB, (uint64_t)taken);
}

BELIEF(a_larger_stack_limit_takes_memory_at_once)
{
    check_start();
    OK(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, 4 * KIB);
    EXPECT_BETWEEN(check_taken(), 32 * MIB, 4 * GIB);
}

static nvmlDevice_t nvml_device(void)
{
    CUuuid uuid;
    char text[48] = "GPU";
    nvmlDevice_t device;
    OK(cuDeviceGetUuid_v2, &uuid, 0);
    for (int i = 0; i < 16; i++)
        sprintf(text + strlen(text), i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x",
                (unsigned char)uuid.bytes[i]);
    OK(nvmlInit_v2, );
    OK(nvmlDeviceGetHandleByUUID, text, &device);
    return device;
}

BELIEF(cudas_total_is_nvmls_less_what_is_reserved)
{
    OK(cuInit, 0);
    size_t total;
    nvmlMemory_v2_t memory = {.version = 2U << 24 | sizeof memory};
    OK(cuDeviceTotalMem_v2, &total, 0);
    OK(nvmlDeviceGetMemoryInfo_v2, nvml_device(), &memory);
    EXPECT_BETWEEN(total, memory.total - memory.reserved - PAGE,
                   memory.total - memory.reserved + PAGE);
}

/* The sum over all processes, since a PID namespace hides which one is ours. */
static uint64_t listed_memory(nvmlDevice_t device)
{
    nvmlProcessInfo_v1_t processes[64];
    unsigned count = COUNT_OF(processes);
    uint64_t sum = 0;
    OK(nvmlDeviceGetComputeRunningProcesses, device, &count, processes);
    while (count--)
        sum += processes[count].usedGpuMemory;
    return sum;
}

BELIEF(nvmls_figure_appears_with_the_context_and_follows_all_but_managed_memory_at_once)
{
    OK(cuInit, 0);
    nvmlDevice_t device = nvml_device();
    uint64_t before = listed_memory(device);
    check_start();
    uint64_t context = listed_memory(device) - before;
    check_note("a context", context);
    EXPECT_BETWEEN(context, 16 * MIB, 2 * GIB);
    CUdeviceptr address;
    OK(cuMemAlloc_v2, &address, 64 * MIB);
    OK(cuMemAllocAsync, &address, 64 * MIB, NULL);
    EXPECT(listed_memory(device) - before - context, 128 * MIB);
    OK(cuMemAllocManaged, &address, 64 * MIB, CU_MEM_ATTACH_GLOBAL);
    OK(cuMemsetD8Async, address, 1, 64 * MIB, NULL);
    OK(cuStreamSynchronize, NULL);
    EXPECT_BETWEEN(listed_memory(device) - before - context, 128 * MIB, 136 * MIB);
}
