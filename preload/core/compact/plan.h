/* Decides which records compaction keeps.
 *
 * A block, a gauge's growth, a mark or a sample lives from one record until a later one ends it. It
 * is kept if it is alive at an instant that must stay exact, or at a checkpoint. Checkpoints are
 * the multiples of 2^step nanoseconds, so a life's rank is the highest bit in which the times of
 * its two ends differ, and it is kept if that is more than the step. */
#ifndef VRAMCAP_PLAN_H
#define VRAMCAP_PLAN_H

#include "core/compact/scan.h"
#include "core/log/compactor.h"

/* Each pass of compaction switches on a record's type, with no default, so a new row of
 * log_records.def fails the build until every pass handles it or the row says COPIED. Write
 * `case PLAN_COPIED_TYPES:` for those rows. */
#pragma GCC diagnostic error "-Wswitch"
#pragma GCC diagnostic error "-Wswitch-enum"
#define PLAN_CASE_COPIED(type) case type:
#define PLAN_CASE_HANDLED(type)
#define PLAN_CASE(name, number, body, has_time, has_gpu, compaction)                               \
    PLAN_CASE_##compaction(LOG_##name)
#define PLAN_COPIED_TYPES                                                                          \
    LOG_END_OF_LOG:                                                                                \
    LOG_RECORDS(PLAN_CASE) case LOG_TYPE_COUNT

enum {
    PLAN_STEP_MAX = 64,
    PLAN_RANK_MUST = 255,
};

/* The figures whose peaks stay exact. The layers come first. */
enum series {
    SERIES_POOLS = LOG_LAYERS,
    SERIES_OVERHEAD,
    SERIES_COUNT,
};

/* Each is the index of a record, and stands for what is held just after it. The peaks
 * come first. */
enum instant {
    INSTANT_STILL_AT_PEAK = SERIES_COUNT, /* the last block made on an open page at the peak */
    INSTANT_JOB_PEAK,
    INSTANT_JOB_REFUSAL,
    INSTANT_FIRST_REFUSAL,
    INSTANT_LAST_REFUSAL,
    INSTANT_COUNT,
};

/* A record that begins a life. */
struct birth {
    uint64_t index; /* 0 for none */
    uint64_t time;
};

struct plan_gpu {
    uint64_t instants[INSTANT_COUNT];
    uint64_t cause;                /* the refusal before the last, which may explain it */
    uint64_t (*highs)[LOG_LAYERS]; /* in each span */
};

struct plan {
    struct keep *keep;
    uint64_t count; /* of the records that are ranked; later ones stay as they are */
    uint8_t *ranks; /* by index */
    uint64_t start; /* the time of the first, and of the last */
    uint64_t until;
    uint64_t last_walk; /* its index; earlier walks of the heap are dropped */
    unsigned step;
    unsigned span_shift; /* a span is 2^span_shift nanoseconds */
    struct plan_gpu *gpus[LOG_GPU_MAX];
    uint64_t bytes[PLAN_RANK_MUST + 1]; /* of the records of each rank */
};

struct plan_limits {
    uint64_t recent;      /* records from this offset on stay */
    uint64_t checkpoints; /* bytes for them */
    uint64_t spans;       /* the same */
};

/* `plan` starts zeroed, but for `keep` and `start`. It adds the frames and texts that the kept
 * records need to `keep`. False, with errno set, on failure. */
bool plan_make(struct plan *plan, struct scan *scan, const struct plan_limits *limits);
void plan_free(struct plan *plan);

#define PLAN_SIZE_OF(type) (sizeof(struct log_head) + sizeof(struct type))

/* For the record at `index`, of `size` bytes. It does nothing until there are ranks. */
void plan_raise(struct plan *plan, uint64_t index, unsigned rank, uint64_t size);

static inline unsigned plan_rank_between(uint64_t start, uint64_t end)
{
    return start == end ? 0 : 64 - (unsigned)__builtin_clzll(start ^ end);
}

static inline bool plan_keeps(const struct plan *plan, uint64_t index)
{
    return index > plan->count || plan->ranks[index] > plan->step;
}

static inline uint64_t plan_span_of(const struct plan *plan, uint64_t time)
{
    return (time >> plan->span_shift) - (plan->start >> plan->span_shift);
}

#endif
