/* costs WORK COUNT [PLUG-IN]: prints the mean and the longest nanoseconds, by the wall clock, of
 * COUNT of one kind of work. It first loads and unloads the plug-in, which allocates. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "simulator/api.h"

static void (*tell)(uintptr_t address, int64_t change, size_t used, size_t pool, int16_t device);
static CUdeviceptr address;

static void pair(uint64_t turn)
{
    (void)turn;
    if (cuMemAlloc_v2(&address, 2 * MIB) || cuMemFree_v2(address))
        abort();
}

/* Each is larger than the last, and so raises the peak. */
static void peak(uint64_t turn)
{
    if (cuMemAlloc_v2(&address, 2 * MIB * (turn + 1)) || cuMemFree_v2(address))
        abort();
}

static void pooled(uint64_t turn)
{
    (void)turn;
    if (cuMemAllocAsync(&address, KIB, NULL) || cuMemFreeAsync(address, NULL))
        abort();
}

static void tensor(uint64_t turn)
{
    (void)turn;
    tell(GIB, KIB, 0, 0, 1);
    tell(GIB, -(int64_t)KIB, 0, 0, 1);
}

__attribute__((noinline)) static int descend(uint64_t depth)
{
    if (!depth)
        pair(0);
    volatile int result = depth ? descend(depth - 1) : 0;
    return result;
}

static void paths(uint64_t turn)
{
    descend(turn % 100);
}

int main(int count, char **arguments)
{
    static const struct {
        const char *name;
        void (*work)(uint64_t);
    } kinds[] = {
        {"pair", pair}, {"peak", peak}, {"pooled", pooled}, {"tensor", tensor}, {"paths", paths}};
    void (*work)(uint64_t) = NULL;
    for (size_t i = 0; count > 2 && i < COUNT_OF(kinds); i++)
        work = strcmp(kinds[i].name, arguments[1]) == 0 ? kinds[i].work : work;
    if (!work || cuInit(0))
        return 1;
    tell = dlvsym(RTLD_DEFAULT, "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", "VRAMCAP");
    void *plugin = count > 3 ? dlopen(arguments[3], RTLD_NOW) : NULL;
    if (count > 3 && (!plugin || dlclose(plugin)))
        return 1;
    work(0);
    uint64_t turns = strtoull(arguments[2], NULL, 10);
    uint64_t start = clock_now();
    uint64_t last = start;
    uint64_t longest = 0;
    for (uint64_t turn = 0; turn < turns; turn++) {
        work(turn);
        uint64_t now = clock_now();
        longest = max_u64(longest, now - last);
        last = now;
    }
    printf("%.1f %.0f\n", (double)(last - start) / (double)turns, (double)longest);
    return 0;
}
