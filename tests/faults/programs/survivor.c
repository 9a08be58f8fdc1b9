/* survivor LIMIT_MIB PAIRS all|plain
 *
 * Uses all families of calls or none, makes PAIRS allocations and frees, and then takes all that it
 * can get. It prints "capped" if the simulator's own count then stopped at the limit, "free" if it
 * went past, and "no CUDA" if it got no context; and "denied" for a call that should
 * have fitted. */
#include "e2e/programs/stress/stress.h"
#include "vramcap/vramcap.h"

static struct worker worker = {.random = 1};

static bool is_granted(CUresult result)
{
    if (result != CUDA_SUCCESS) {
        SAME(result, CUDA_ERROR_OUT_OF_MEMORY);
        puts("denied");
    }
    return result == CUDA_SUCCESS;
}

static void use_every_family(void)
{
    OK(cuMemPoolCreate(&worker.pools[0],
                       &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                         .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}}));
    for (int i = 1; i < STREAMS; i++)
        OK(cuStreamCreate(&worker.streams[0][i], CU_STREAM_NON_BLOCKING));
    for (size_t i = 0; i < family_count; i++) {
        struct holding kept = {.bytes = 3 * MIB};
        struct holding passing = {.bytes = KIB};
        is_granted(families[i].take(&worker, &kept));
        if (is_granted(families[i].take(&worker, &passing)))
            OK(families[i].give_back(&worker, &passing));
    }
}

static bool is_capped(uint64_t limit)
{
    CUdeviceptr address;
    CUresult result;
    while ((result = cuMemAlloc_v2(&address, 4 * MIB)) == CUDA_SUCCESS)
        if (cudasim_held(0) > limit)
            return false;
    SAME(result, CUDA_ERROR_OUT_OF_MEMORY);
    return true;
}

int main(int count, char **arguments)
{
    SAME(count, 4);
    CUcontext context;
    if (cuInit(0) != CUDA_SUCCESS || cuDevicePrimaryCtxRetain(&context, 0) != CUDA_SUCCESS) {
        puts("no CUDA");
        return 0;
    }
    OK(cuCtxSetCurrent(context));
    if (strcmp(arguments[3], "all") == 0)
        use_every_family();
    if (vramcap_mark)
        vramcap_mark("pairs");
    for (uint64_t left = strtoull(arguments[2], NULL, 10); left; left--) {
        CUdeviceptr address;
        if (is_granted(cuMemAlloc_v2(&address, 2 * MIB)))
            OK(cuMemFree_v2(address));
    }
    puts(is_capped(strtoull(arguments[1], NULL, 10) * MIB) ? "capped" : "free");
    return 0;
}
