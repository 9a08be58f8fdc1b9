/* stress SEED THREADS ROUNDS plain|mixed|shared
 *
 * `plain` uses only cuMemAlloc, and leaves its blocks held. `mixed` uses every family, with
 * injected failures, and gives everything back. `shared` is the same among other processes.
 * Prints "excess DEVICE BYTES" when the simulator's count stays over the cap, and at the end
 * "total DEVICE HELD PEAK REFUSALS". Expects CUDASIM_CONTEXT_MIB=8. */
#include "e2e/programs/stress/stress.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    THREADS_MAX = 8,
    CALLS_IN_A_ROUND = 25,
};

static struct worker workers[THREADS_MAX];
static CUcontext contexts[DEVICES];
static size_t caps[DEVICES];
static pthread_barrier_t barrier;
static unsigned threads;
static unsigned rounds;
static bool is_mixed;
static bool is_shared;

static uint64_t any_size(struct worker *worker)
{
    static const uint64_t edges[] = {1,       512,     513,         MIB - 1, MIB,
                                     MIB + 1, 2 * MIB, 2 * MIB + 1, 32 * MIB};
    switch (pick(worker, 4)) {
    case 0:
        return edges[pick(worker, COUNT_OF(edges))];
    case 1:
        return 1 + pick(worker, 40 * MIB);
    case 2:
        return 1 + pick(worker, 2 * MIB);
    default:
        return 1 + pick(worker, MIB);
    }
}

static void take(struct worker *worker, struct holding *holding, CUresult injected)
{
    CUdevice device = holding->device;
    const struct family *family = &families[is_mixed ? pick(worker, family_count) : 0];
    holding->bytes = any_size(worker);
    uint64_t waits = cudasim_synchronisations();
    uint64_t before = cudasim_held(device);
    CUresult result = family->take(worker, holding);
    bool is_alone = threads == 1 && !is_shared;
    /* Trimming idle pools may bring it back within the cap, and so let in a kernel's first use. */
    uint64_t let_in = family->may_wait ? caps[device] + round_up(holding->bytes, 2 * MIB) : 0;
    if (is_alone && before > caps[device] + (family->is_pooled ? POOL_STEP : 0))
        SAME(cudasim_held(device) <= max_u64(before, let_in), true);
    SAME(family->may_wait || cudasim_synchronisations() == waits, true);
    if (result == CUDA_SUCCESS) {
        holding->family = family;
    } else if (result == CUDA_ERROR_OUT_OF_MEMORY) {
        worker->refusals[device]++;
        SAME(is_alone && before + holding->bytes + POOL_STEP <= caps[device], false);
    } else {
        SAME(result, injected);
    }
}

static void give_back(struct worker *worker, struct holding *holding, CUresult injected)
{
    CUresult result = holding->family->give_back(worker, holding);
    if (result == CUDA_SUCCESS)
        *holding = (struct holding){0};
    else
        SAME(result, injected);
}

static void one_call(struct worker *worker)
{
    struct holding *holding = &worker->holdings[pick(worker, SLOTS)];
    if (!holding->family)
        *holding = (struct holding){.device = (CUdevice)pick(worker, DEVICES)};
    OK(cuCtxSetCurrent(contexts[holding->device]));
    if (is_mixed && !pick(worker, 8))
        OK(cuStreamSynchronize(worker->streams[holding->device][pick(worker, STREAMS)]));
    CUresult injected = pick(worker, 12) ? CUDA_SUCCESS : CUDA_ERROR_UNKNOWN;
    cudasim_fail_next(injected);
    (holding->family ? give_back : take)(worker, holding, injected);
    cudasim_fail_next(CUDA_SUCCESS);
}

/* Every call of every process holds `calls` shared, so holding it alone means none is in flight.
 * A killed process's locks go one at a time, hence the pause. */
static void check_the_cap(int calls)
{
    static _Thread_local uint64_t reported[DEVICES];
    for (CUdevice device = 0; device < DEVICES; device++) {
        if (cudasim_held_by_all(device) <= caps[device] + reported[device])
            continue;
        flock(calls, LOCK_EX);
        for (int i = 0; is_shared && i < 15 && cudasim_held_by_all(device) > caps[device]; i++)
            usleep(20000);
        uint64_t excess = sub_u64(cudasim_held_by_all(device), caps[device]);
        flock(calls, LOCK_UN);
        if (excess > reported[device])
            dprintf(STDOUT_FILENO, "excess %d %" PRIu64 "\n", device, reported[device] = excess);
    }
}

/* With no call in flight, all that fits with a pool step to spare is let in. */
static bool fills_the_room(struct worker *worker, CUdevice device)
{
    CUdeviceptr address;
    SAME(cuMemAlloc_v2(&address, caps[device] + 1), CUDA_ERROR_OUT_OF_MEMORY);
    uint64_t room = sub_u64(caps[device], cudasim_held_by_all(device) + POOL_STEP);
    bool fits = !room || cuMemAlloc_v2(&address, room) == CUDA_SUCCESS;
    worker->refusals[device] += fits ? 1 : 2;
    if (room && fits)
        OK(cuMemFree_v2(address));
    return fits;
}

/* Another process's figure may be out of date until its next call. */
static void compare_charges(struct worker *worker, int calls)
{
    for (CUdevice device = 0; device < DEVICES; device++) {
        size_t room;
        size_t total;
        OK(cuCtxSetCurrent(contexts[device]));
        for (int tries = is_shared ? 15 : 1;; usleep(20000)) {
            flock(calls, LOCK_EX);
            bool fits = fills_the_room(worker, device);
            flock(calls, LOCK_UN);
            if (fits)
                break;
            SAME(--tries > 0, true);
        }
        OK(cuMemGetInfo_v2(&room, &total));
        if (!is_shared)
            SAME(total - room, min_u64(cudasim_held(device), total));
    }
}

static void tidy_up(struct worker *worker)
{
    for (struct holding *holding = worker->holdings; holding < worker->holdings + SLOTS;
         holding++) {
        OK(cuCtxSetCurrent(contexts[holding->device]));
        if (holding->family)
            give_back(worker, holding, CUDA_SUCCESS);
    }
    for (CUdevice device = 0; device < DEVICES; device++)
        OK(cuMemPoolDestroy(worker->pools[device]));
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    int calls = open("calls.lock", O_RDWR | O_CREAT, 0600);
    flock(calls, LOCK_SH);
    for (CUdevice device = 0; device < DEVICES && is_mixed; device++) {
        OK(cuCtxSetCurrent(contexts[device]));
        OK(cuMemPoolCreate(&worker->pools[device],
                           &(CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                             .location = {CU_MEM_LOCATION_TYPE_DEVICE, device}}));
        /* Where one is refused, the default stream serves. */
        for (int i = 1; i < STREAMS; i++)
            worker->refusals[device] +=
                cuStreamCreate(&worker->streams[device][i], CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS;
    }
    flock(calls, LOCK_UN);
    for (unsigned round = 0; round < rounds; round++) {
        for (int i = 0; i < CALLS_IN_A_ROUND; i++) {
            flock(calls, LOCK_SH);
            one_call(worker);
            flock(calls, LOCK_UN);
            check_the_cap(calls);
        }
        if (pthread_barrier_wait(&barrier))
            compare_charges(worker, calls);
        pthread_barrier_wait(&barrier);
    }
    if (is_mixed)
        tidy_up(worker);
    return NULL;
}

/* Others may have filled the quota. */
static void make_contexts(void)
{
    int calls = open("calls.lock", O_RDWR | O_CREAT, 0600);
    OK(cuInit(0));
    for (CUdevice device = 0; device < DEVICES; device++) {
        OK(cuDeviceTotalMem_v2(&caps[device], device));
        for (CUresult result = CUDA_ERROR_OUT_OF_MEMORY; result == CUDA_ERROR_OUT_OF_MEMORY;
             usleep(1000)) {
            flock(calls, LOCK_SH);
            result = cuDevicePrimaryCtxRetain(&contexts[device], device);
            flock(calls, LOCK_UN);
        }
    }
}

int main(int count, char **arguments)
{
    SAME(count, 5);
    threads = (unsigned)min_u64(strtoul(arguments[2], NULL, 10), THREADS_MAX);
    rounds = (unsigned)strtoul(arguments[3], NULL, 10);
    is_mixed = strcmp(arguments[4], "plain") != 0;
    is_shared = strcmp(arguments[4], "shared") == 0;
    make_contexts();
    cudasim_jitter();
    pthread_t ids[THREADS_MAX];
    pthread_barrier_init(&barrier, NULL, threads);
    for (unsigned i = 0; i < threads; i++) {
        workers[i].random = hash_word(strtoull(arguments[1], NULL, 10), i);
        OK(pthread_create(&ids[i], NULL, work, &workers[i]));
    }
    for (unsigned i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
    for (CUdevice device = 0; device < DEVICES && is_mixed; device++) {
        OK(cuCtxSynchronize_v2(contexts[device]));
        OK(cuDeviceGraphMemTrim(device));
        OK(cuDevicePrimaryCtxRelease_v2(device));
    }
    for (CUdevice device = 0; device < DEVICES; device++) {
        uint64_t refusals = 0;
        for (unsigned i = 0; i < threads; i++)
            refusals += workers[i].refusals[device];
        printf("total %d %" PRIu64 " %" PRIu64 " %" PRIu64 "\n", device, cudasim_held(device),
               cudasim_peak(device), refusals);
    }
    return 0;
}
