/* week EVENTS: a long job. It has its peak and a refusal early, and then only makes and frees
 * tensors, but for one in every 2^14 pairs of the first 2^24, which it leaks. */
#include "e2e/programs/job.h"

static void (*tell)(uintptr_t address, int64_t change, size_t used, size_t pool, int16_t device);

__attribute__((noinline)) static void early_peak(void)
{
    CUdeviceptr address;
    OK(cuMemAlloc_v2(&address, 512 * MIB));
    SAME(cuMemAlloc_v2(&(CUdeviceptr){0}, 512 * MIB), CUDA_ERROR_OUT_OF_MEMORY);
    tell(GIB, 400 * MIB, 0, 0, 1);
    tell(GIB, -400 * (int64_t)MIB, 0, 0, 1);
    OK(cuMemFree_v2(address));
}

__attribute__((noinline)) static void leak(uint64_t pair)
{
    tell(4 * GIB + 512 * pair, 64 * KIB, 0, 0, 1);
}

int main(int count, char **arguments)
{
    SAME(count, 2);
    tell = dlvsym(RTLD_DEFAULT, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", "VRAMCAP");
    start(0);
    early_peak();
    for (uint64_t pair = 0, pairs = strtoull(arguments[1], NULL, 10) / 2; pair < pairs; pair++) {
        tell(GIB, MIB, 0, 0, 1);
        tell(GIB, -(int64_t)MIB, 0, 0, 1);
        if (pair % (1 << 14) == 0 && pair < 1 << 24)
            leak(pair);
    }
    return 0;
}
