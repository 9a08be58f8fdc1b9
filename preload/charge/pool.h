/* Reserves that the driver grows and shrinks by itself: stream-ordered pools, and each GPU's graph
 * memory. The reserve is charged; the blocks inside it are logged. */
#ifndef VRAMCAP_POOL_H
#define VRAMCAP_POOL_H

#include "charge/claim.h"

enum {
    POOL_STREAMS = 16
};

/* Tells streams apart, including the default ones of different contexts and threads. */
struct stream_id {
    uintptr_t stream;
    CUcontext context;
};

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
    uint64_t step;  /* it grows by multiples of this, as far as we have seen */
    uint64_t calls; /* claims ever begun */
    unsigned users; /* threads that are asking the driver about it */
    /* Freed on a stream that may not have got there, so that only that stream can reuse it. */
    struct freeing {
        struct stream_id stream_id;
        uint64_t bytes;
    } freeing[POOL_STREAMS];
};

struct stream_id pool_stream_id(CUstream stream, CUcontext context);

/* Whether the process has ever had one. */
bool pool_any(void);

/* These need the account lock. */
struct pool *pool_find(CUmemoryPool handle);
void pool_note_freeing(struct pool *pool, struct stream_id stream_id, uint64_t bytes);

/* These take it. `pool_add` returns the pool if it is known already, and null without memory. */
struct pool *pool_add(CUmemoryPool handle, struct device *device, bool is_on_host, bool is_managed);
void pool_refresh(struct pool *pool);
void pool_refresh_all(const struct device *device);

/* After a synchronisation. An id with no stream stands for all of its context's. */
void pool_note_synchronised(struct stream_id stream_id);

/* Gives idle reserves back to the card, if they could make up for `missing` bytes. */
void pool_trim_idle(const struct device *device, uint64_t missing);

/* Round the driver's call: our own use of the handle stops first. */
void pool_destroy_begin(struct pool *pool);
void pool_destroy_end(struct pool *pool, CUresult result);

/* The pool that a block lies in, or null. */
static inline struct pool *pool_of(const struct block *block)
{
    return block && block->kind == LOG_KIND_POOLED ? (struct pool *)block->owner : NULL;
}

struct pool_claim {
    struct claim claim; /* first, for the callback */
    struct pool *pool;
    struct stream_id stream_id;
    bool reuses_any_stream;
    uint64_t reserve_before;
    uint64_t call; /* its number, or 0 if it was not alone in the pool */
};

bool pool_claim_begin(struct pool_claim *claim, uint64_t bytes);

/* Charges what the reserve grew by. Then end the claim as any other. */
void pool_claim_settle(struct pool_claim *claim, CUresult result);

#endif
