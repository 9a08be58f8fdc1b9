/* What the log hands to the function that compacts it. The log decides when to compact and swaps
 * the files; preload/core/compact decides what the new file holds. */
#ifndef VRAMCAP_COMPACTOR_H
#define VRAMCAP_COMPACTOR_H

#include <stdlib.h>

#include "core/log/log_file.h"

/* A set of the numbers of frames or of texts. Every number after `last` is in it, and a zeroed set
 * holds them all. */
struct keep_numbers {
    uint32_t last;
    uint8_t *bits;
};

/* What must be kept for reasons that the log itself does not show. */
struct keep {
    struct keep_numbers frames; /* that the writer may name again */
    struct keep_numbers texts;
    /* The times of the job's peak and last refusal on each GPU, in whichever process; or 0. */
    uint64_t job_times[LOG_GPU_MAX][2];
};

struct compaction {
    struct keep keep;
    struct log_file in;  /* a copy of the log's struct, flushed up to `in.end` */
    struct log_file out; /* it starts with only its header */
    uint64_t out_max;
    uint64_t log_max;
    bool is_tight; /* room is short, so keep only what must stay exact */
};

/* Fills in a zeroed `keep`, and returns false if memory ran out. With `is_tight`, the writer first
 * forgets the stacks that it has numbered. It is called with no lock held. */
typedef bool keep_function(struct keep *keep, bool is_tight);

/* Writes `out` from `in`, with no lock held. On failure it sets errno: EFBIG if the result does not
 * fit in `out_max`. */
typedef bool compact_function(struct compaction *work);

static inline bool keep_numbers_up_to(struct keep_numbers *numbers, uint32_t last)
{
    *numbers = (struct keep_numbers){last, calloc(last / 8 + 1, 1)};
    return numbers->bits != NULL;
}

static inline void keep_number(struct keep_numbers *numbers, uint32_t id)
{
    if (id <= numbers->last && numbers->bits)
        numbers->bits[id / 8] |= (uint8_t)(1U << id % 8);
}

static inline bool keep_has_number(const struct keep_numbers *numbers, uint32_t id)
{
    return id > numbers->last || !numbers->bits || numbers->bits[id / 8] >> id % 8 & 1;
}

#endif
