/* The arithmetic of a fatal refusal: what bounded the request, and how that was filled. */
#ifndef VRAMCAP_SHORTAGE_H
#define VRAMCAP_SHORTAGE_H

#include "replay/job.h"

struct shortage {
    const char *bound; /* "the 4.0 GiB limit"; null if the log does not say, and the rest is 0 */
    uint64_t capacity;
    uint64_t in_use;
    uint64_t idle; /* in this process's pools */
    uint64_t needed;
    uint64_t over;       /* by which the request passed the bound, had nothing been idle */
    uint64_t neighbours; /* what other jobs held, where that is what filled the card */
    bool is_pool;        /* the bound is a framework's pool, and so holds only tensors */
};

/* Of its last refusal. */
struct shortage shortage_of(const struct usage *usage);

/* What other jobs held on the card at a refusal, as far as that is known. */
uint64_t shortage_others(const struct refusal *refusal);

#endif
