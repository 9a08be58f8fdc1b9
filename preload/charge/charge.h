/* Makes every change to what this process holds. Each function updates the ledger, the budget and
 * the log together, so a replay of the log gives the same figures as the live process had. The
 * caller holds the account lock, unless a function says otherwise.
 *
 * Growth is logged after it has entered the shared quota, and a free is logged before it leaves the
 * quota. So when one process takes the room that another gave back, the free has the earlier
 * record, and merged logs never show more than was really held. */
#ifndef VRAMCAP_CHARGE_H
#define VRAMCAP_CHARGE_H

#include "account/ledger.h"
#include "charge/device.h"

/* What the calling thread has asked of the driver since this was last zeroed. A framework's hook
 * zeroes it, calls the framework, and then reads which GPU the framework's pool is on and how much
 * the pool grew. */
extern THREAD_LOCAL struct thread_requests {
    struct device *device;
    int64_t bytes;
    /* The size that a framework's pool was last refused, or 0 if a request has succeeded since. */
    uint64_t refused;
    /* Set by such a hook while its framework may size a pool to the free memory that it is
     * shown. */
    bool is_sizing_pool;
} thread_requests;

/* Adds a block that the driver has made to the ledger, which then owns it, and returns its charge.
 * If the ledger has a block with the same id, the driver must have freed that one, so it is
 * credited. */
uint64_t charge_enter(struct block *block, uint64_t id, uint16_t flags);

/* Call it before logging a tensor, without the account lock. If a peer has been killed, this logs
 * that first, so that a report does not add the dead peer's tensors to ours. */
void charge_note_tensor(struct device *device, uint64_t time);

/* Warns the job, once, that host memory or descriptors have run out. It needs no lock. */
void charge_warn_no_memory(void);

/* Charges for a block that there is no host memory to remember. It can never be credited. */
void charge_enter_untracked(const struct block *block, uint64_t id);

/* Takes a block out of the ledger before the driver frees it, and returns the bytes that this
 * credits. They become pending, and the caller now owns the block. */
uint64_t charge_remove(struct block *block);

/* Removes, credits and frees a block that the driver has already freed. */
void charge_forget(struct block *block);

/* A *gauge* is memory that is charged by reading its size from the driver, and not block by block.
 * A pool is one, and so is the overhead. */
struct gauge {
    uint64_t id;
    uint64_t size;
    enum log_kind kind;
    uint16_t flags;
    bool is_managed;
};

/* Sets a gauge's size, and returns how much the charge grew. */
uint64_t charge_set_gauge(struct device *device, struct gauge *gauge, uint64_t size,
                          uint32_t stack);

/* Call it after the charge has grown by `growth`. If the charge is now past a limit, it logs an
 * overshoot and tells the job. */
void charge_check_overshoot(struct device *device, enum log_kind kind, uint64_t growth,
                            uint32_t stack);

#endif
