/* Reserves that the driver grows and shrinks by itself: stream-ordered pools, and each GPU's graph
 * memory. The reserve is charged; the blocks inside it are logged. */
#ifndef VRAMCAP_POOL_H
#define VRAMCAP_POOL_H

#include "charge/claim.h"

/* Guarded by the account lock. A struct is reused but never freed, so pointers stay valid. */
struct pool {
    struct pool *_Atomic next;
    CUmemoryPool handle; /* null for graph memory */
    struct device *device;
    bool is_on_host;
    bool is_destroyed; /* or about to be */
    struct gauge reserve;
    uint64_t live;
    uint64_t asked;
    uint64_t step;     /* it grows by multiples of this, as far as we have seen */
    uint64_t calls;    /* claims ever begun */
    uint64_t readings; /* of its size, ever begun */
    uint64_t applied;  /* the newest that has ended, which no older one may undo */
    unsigned users;    /* threads that are asking the driver about it */
};

/* What a request should add to the reserve, if all that is idle can serve it. Needs the
 * account lock. */
uint64_t pool_likely_growth(const struct pool *pool, uint64_t size);

/* These take it. `pool_add` returns the pool if it is known already, and null without memory. */
struct pool *pool_add(CUmemoryPool handle, struct device *device, bool is_on_host, bool is_managed);
void pool_refresh_all(void);

/* A destroyed pool cannot be asked. This credits those whose blocks have all been freed, so call it
 * when the frees should have been reached, or when NVML will show what is left. */
void pool_credit_destroyed(void);

/* Gives idle reserves back to the card, if they could make up for `missing` bytes. */
void pool_trim_idle(const struct device *device, uint64_t missing);

/* Makes the driver's call, once our own use of the handle has stopped. */
CUresult pool_destroy(CUmemoryPool handle);

/* The pool that a block lies in, or null. */
static inline struct pool *pool_of(const struct block *block)
{
    return block && block->kind == LOG_KIND_POOLED ? (struct pool *)block->owner : NULL;
}

struct pool_claim {
    struct claim claim;
    uint64_t reserve_before;
    uint64_t call; /* its number, or 0 if it was not alone in the pool */
};

bool pool_claim_begin(struct pool_claim *claim, struct pool *pool, uint64_t bytes);

/* Charges what the reserve grew by. Then end the claim as any other. */
void pool_claim_settle(struct pool_claim *claim, CUresult result);

/* After that: whether the pool grew so far past the limit that the block must be given back. The
 * refusal is then logged. */
bool pool_claim_overran(const struct pool_claim *claim);

#endif
