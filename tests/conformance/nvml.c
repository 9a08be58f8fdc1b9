/* Beliefs about NVML. */
#include <stdio.h>
#include <unistd.h>

#include "conformance/check.h"

static bool is_mig;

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
    is_mig = CU(nvmlDeviceGetHandleByUUID)(text, &device) != NVML_SUCCESS;
    if (is_mig)
        OK(nvmlDeviceGetHandleByUUID, memcpy(text, "MIG", 3), &device);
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
    if (CU(nvmlDeviceGetComputeRunningProcesses)(device, &count, processes))
        check_skip("a listing");
    while (count--)
        sum = add_u64(sum, processes[count].usedGpuMemory);
    if (sum == UINT64_MAX)
        check_skip("a figure for each process");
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

static bool lists_us(__typeof__(nvmlDeviceGetComputeRunningProcesses) *list, nvmlDevice_t device)
{
    nvmlProcessInfo_v1_t processes[64];
    unsigned count = COUNT_OF(processes);
    bool is_found = false;
    for (bool is_listed = list(device, &count, processes) == NVML_SUCCESS; is_listed && count--;)
        is_found |= processes[count].pid == (unsigned)getpid();
    return is_found;
}

BELIEF(nvml_lists_this_process_in_a_known_way)
{
    check_start();
    nvmlDevice_t device = nvml_device();
    nvmlProcessInfo_v1_t processes[64];
    unsigned count = COUNT_OF(processes);
    const char *way = is_mig ? "mig" : NULL;
    if (CU(nvmlDeviceGetComputeRunningProcesses)(device, &count, processes) || !count)
        way = "no-list";
    else if (processes->usedGpuMemory + 1 <= 1)
        way = "no-figures";
    else if (lists_us(CU(nvmlDeviceGetMPSComputeRunningProcesses), device))
        way = "mps";
    else if (!lists_us(CU(nvmlDeviceGetComputeRunningProcesses), device))
        way = count == 1 && processes->pid == 1 ? "one-entry" : "host-pids";
    check_way(!way, true, way);
}

BELIEF(nvmls_free_memory_is_cudas)
{
    check_start();
    size_t free_bytes;
    size_t total;
    nvmlMemory_t memory;
    OK(nvmlDeviceGetMemoryInfo, nvml_device(), &memory);
    OK(cuMemGetInfo_v2, &free_bytes, &total);
    EXPECT_BETWEEN(memory.free, free_bytes - PAGE, free_bytes + PAGE);
}
