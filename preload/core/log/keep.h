/* What compaction must keep that the log itself does not show. */
#ifndef VRAMCAP_KEEP_H
#define VRAMCAP_KEEP_H

#include <stdbool.h>
#include <stdlib.h>

#include "vramcap/log_format.h"

/* A set of frames or texts. Those after `last` are all in it. */
struct keep_numbers {
    uint32_t last;
    uint8_t *bits;
};

struct keep {
    struct keep_numbers frames;
    struct keep_numbers texts;
    /* The job's peak and last refusal on each GPU, which may be another process's; or 0. */
    uint64_t job_times[LOG_GPU_MAX][2];
};

/* Fills in a zeroed `keep`. With `is_tight`, the writer gives up what it can. False if memory ran
 * out. It is called with no lock held. */
typedef bool keep_function(struct keep *keep, bool is_tight);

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
