/* The property test's job: threads that make random calls and compare notes with the simulator. */
#ifndef TESTS_STRESS_H
#define TESTS_STRESS_H

#include "e2e/programs/job.h"

enum {
    DEVICES = 2,
    SLOTS = 24,
    STREAMS = 3,
};

#define POOL_STEP (32 * MIB)

struct worker;

/* Something that holds memory. */
struct holding {
    const struct family *family; /* null while the slot is empty */
    CUdevice device;
    CUdeviceptr address;
    void *handle;
    uint64_t bytes;
};

struct family {
    CUresult (*take)(struct worker *worker, struct holding *holding);
    CUresult (*give_back)(struct worker *worker, struct holding *holding);
    bool is_pooled; /* it may be let in on a reserve that is idle */
    bool may_wait;  /* the driver's own calls synchronise */
};

struct worker {
    uint64_t random;
    CUstream streams[DEVICES][STREAMS];
    CUmemoryPool pools[DEVICES];
    struct holding holdings[SLOTS];
    uint64_t refusals[DEVICES];
};

static inline uint64_t pick(struct worker *worker, uint64_t below)
{
    worker->random = hash_word(worker->random, 1);
    return (worker->random >> 8) % below;
}

/* The first is cuMemAlloc. */
extern const struct family families[];
extern const size_t family_count;

#endif
