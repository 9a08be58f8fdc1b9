/* How a hook takes memory and gives it back: reserve, call the driver, then settle or roll back.
 * No lock is held between the two halves. With no device, both halves do nothing. */
#ifndef VRAMCAP_CLAIM_H
#define VRAMCAP_CLAIM_H

#include "charge/charge.h"

struct claim {
    struct device *device;
    struct block block; /* what is to be made */
    uint64_t most;      /* the most that the charge should grow by */
    struct pool *pool;  /* optional; where `most` does not fit, its idle memory may serve */

    uint64_t reserved;
    bool has_stack;
};

/* A claim for a block that belongs to the context at `target`. */
struct claim claim_for(struct device_context target, enum log_kind kind, uint64_t bytes);

/* A claim for overhead, which is no block. End it with claim_drop. */
struct claim claim_for_overhead(struct device *device, uint64_t bytes);

/* False means refused: the hook returns CUDA_ERROR_OUT_OF_MEMORY and calls nothing else. */
bool claim_begin(struct claim *claim);

uint32_t claim_stack(struct claim *claim);

/* The driver made the block. */
CUresult claim_keep(struct claim *claim, uint64_t id);

/* The driver made no block. Returns `result`. */
CUresult claim_drop(struct claim *claim, CUresult result);

/* The free is logged before the driver can hand the address out again, and the bytes are pending
 * until the driver has them. */
struct release {
    struct block *block; /* null if we know no such block */
    uint64_t pending;
};

struct release release_begin(enum ledger_space space, uint64_t id);

/* The same, for a caller that holds the account lock. */
struct release release_begin_locked(struct block *block);

/* Puts the block back unless `result` is success. Returns `result`. */
CUresult release_end(struct release release, CUresult result);

#endif
