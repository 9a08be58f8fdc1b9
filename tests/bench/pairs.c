/* pairs LIVE DEPTH: prints the nanoseconds that an allocation and its free take, at best, with LIVE
 * other blocks held and DEPTH more frames on the stack. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "simulator/api.h"

enum {
    ROUNDS = 10,
    PAIRS = 50000,
};

__attribute__((noinline)) static uint64_t time_pairs(long depth)
{
    if (depth) {
        volatile uint64_t taken = time_pairs(depth - 1);
        return taken;
    }
    uint64_t start = clock_now();
    for (int i = 0; i < PAIRS; i++) {
        CUdeviceptr address;
        if (cuMemAlloc_v2(&address, 2 * MIB) || cuMemFree_v2(address))
            abort();
    }
    return clock_now() - start;
}

static void *idle(void *nothing)
{
    return nothing;
}

int main(int count, char **arguments)
{
    /* glibc's mutexes are cheaper until there has been a second thread. */
    pthread_t thread;
    if (count != 3 || cuInit(0) || pthread_create(&thread, NULL, idle, NULL) ||
        pthread_join(thread, NULL))
        return 1;
    CUdeviceptr address;
    for (long live = strtol(arguments[1], NULL, 10); live; live--)
        cuMemAlloc_v2(&address, 2 * MIB);
    uint64_t best = UINT64_MAX;
    for (int round = 0; round < ROUNDS; round++)
        best = min_u64(best, time_pairs(strtol(arguments[2], NULL, 10)));
    printf("%.1f\n", (double)best / PAIRS);
    return 0;
}
