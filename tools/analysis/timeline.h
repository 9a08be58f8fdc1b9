/* A job's memory over time, in space that does not grow with its events. A series is exact until it
 * has more changes than its resolution. After that it keeps the lowest, the highest and the last
 * level of each stretch of time, at the instants when they held, so no peak is ever lost. */
#ifndef VRAMCAP_TIMELINE_H
#define VRAMCAP_TIMELINE_H

#include "replay/observer.h"

/* A level that holds until the next point. Times here are nanoseconds since the job's start. */
struct point {
    uint64_t time;
    uint64_t bytes;
};

struct points {
    LIST(struct point) list;
};

struct stretch {
    struct point low;
    struct point high;
    struct point last;
};

struct series {
    LIST(struct stretch) stretches; /* only those with a change */
    unsigned shift;                 /* each is 2^shift nanoseconds long */
    bool is_thinned;
    const struct peak *ceiling;
};

/* One refusal, or several that came close together. */
struct burst {
    uint64_t first_time;
    uint64_t time; /* this and the record are the last one's */
    struct log_refusal record;
    uint64_t count;
};

struct bursts {
    LIST(struct burst) list;
    unsigned shift;
};

/* Of one usage, or of one card. */
struct gpu_track {
    struct entry entry;
    struct series layers[LAYER_COUNT];
    struct bursts refusals; /* a card's are in its usages' tracks */
};

/* A high-water mark that rose between two samples is a point at the time of the second. */
struct task_track {
    struct entry entry;
    struct series virtual_size;
    struct series resident;
    uint64_t virtual_peak;
    uint64_t resident_peak;
};

/* What counts against the host limit, as one sampler saw it. A job has one for each launcher or,
 * with no launcher, for each process that started CUDA. */
struct total_track {
    struct entry entry;
    const struct process *writer;
    struct series used;
};

struct timeline {
    struct observer observer;
    size_t resolution;
    struct table gpus;
    struct table tasks;
    struct table totals; /* of struct total_track */
};

/* Becomes the observer of a job that is yet to be replayed. Each series keeps up to `resolution`
 * stretches, of 48 bytes and up to three points each. */
void timeline_watch(struct timeline *timeline, struct job *job, size_t resolution);

void timeline_clear(struct timeline *timeline);

/* These give an empty track for what never changed. */
const struct gpu_track *timeline_of_usage(const struct timeline *timeline,
                                          const struct usage *usage);
const struct gpu_track *timeline_of_card(const struct timeline *timeline, const struct card *card);
const struct task_track *timeline_of_task(const struct timeline *timeline, const struct task *task);

/* In order of time, thinned to `resolution` stretches if it has more. Points may share a time: the
 * last is then the level that stayed. The highest equals the peak that the job gives for the same
 * thing. Where a log is coarse, a span's high is a point at its end. The caller frees the list. */
struct points series_points(const struct series *series, size_t resolution);

/* Likewise, in up to `resolution` bursts. */
struct bursts bursts_thinned(const struct bursts *bursts, size_t resolution);

#endif
