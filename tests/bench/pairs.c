/* pairs BYTES LIVE DEPTH ROUNDS: times an allocation and its free, with LIVE other blocks held and
 * DEPTH frames on the stack. With 0 BYTES it times malloc. It prints "ready", waits for the end of
 * its input, and prints the nanoseconds of its best round, those of the mean one, and its peak
 * resident bytes. Time is the process's CPU time, so other threads' work counts. */
#include <execinfo.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "simulator/api.h"

enum {
    PAIRS = 50000, /* enough to cross several windows of the log */
    DEPTH_MAX = 128,
};

static size_t bytes; /* 0 for malloc */

__attribute__((noinline)) static uint64_t time_pairs(int depth)
{
    static void *frames[DEPTH_MAX];
    if (backtrace(frames, DEPTH_MAX) < depth) {
        volatile uint64_t taken = time_pairs(depth);
        return taken;
    }
    uint64_t start = clock_read(CLOCK_PROCESS_CPUTIME_ID);
    for (int i = 0; i < PAIRS; i++) {
        CUdeviceptr address;
        if (!bytes) {
            void *volatile block = malloc(64);
            free(block);
        } else if (cuMemAlloc_v2(&address, bytes) || cuMemFree_v2(address)) {
            abort();
        }
    }
    return clock_read(CLOCK_PROCESS_CPUTIME_ID) - start;
}

static void *idle(void *nothing)
{
    return nothing;
}

/* getrusage would count what the parent held before the exec. */
static long peak_resident(void)
{
    char line[256] = "";
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status) && strncmp(line, "VmHWM:", 6) != 0)
        continue;
    fclose(status);
    return strtol(line + 6, NULL, 10) * 1024;
}

int main(int count, char **arguments)
{
    /* glibc's mutexes are cheaper until there has been a second thread. */
    pthread_t thread;
    if (count != 5 || cuInit(0) || pthread_create(&thread, NULL, idle, NULL) ||
        pthread_join(thread, NULL))
        return 1;
    bytes = strtoul(arguments[1], NULL, 10);
    CUdeviceptr address;
    for (long live = strtol(arguments[2], NULL, 10); live; live--)
        if (cuMemAlloc_v2(&address, bytes))
            return 1;
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    long rounds = strtol(arguments[4], NULL, 10);
    uint64_t best = UINT64_MAX;
    uint64_t sum = 0;
    for (long round = 0; round < rounds; round++) {
        uint64_t taken = time_pairs((int)strtol(arguments[3], NULL, 10));
        best = min_u64(best, taken);
        sum += taken;
    }
    printf("pairs %.1f %.1f %ld\n", (double)best / PAIRS, (double)sum / (double)rounds / PAIRS,
           peak_resident());
    return 0;
}
