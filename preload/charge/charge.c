#include "charge/charge.h"

#include "charge/headroom.h"
#include "charge/pool.h"
#include "core/base/message.h"
#include "core/log/log.h"

THREAD_LOCAL struct thread_requests thread_requests;

static int64_t on_device(const struct block *block)
{
    return block->kind == LOG_KIND_PINNED ? 0 : (int64_t)block->size;
}

/* Reading the clock is much of a hook's cost, so it is skipped when there is no log. */
static uint64_t log_time(void)
{
    return log_is_on() ? clock_now() : 0;
}

static void log_peers(const struct device *device, uint64_t time)
{
    static uint64_t tokens[QUOTA_PEERS_MAX];
    struct log_peers body = {.time = time, .count = quota_peers(device->gpu.slot, tokens)};
    if (body.count <= QUOTA_PEERS_MAX)
        log_write(LOG_PEERS, device->gpu.index, &body, sizeof body, tokens,
                  body.count * sizeof *tokens);
}

static INLINED void change(struct device *device, int64_t held, int64_t pending, bool is_managed)
{
    budget_change(&device->gpu, held, pending);
    if (is_managed)
        quota_add(&device->gpu.activity->managed, (uint64_t)held);
}

/* Updates the job's peak, and logs the peers if they have changed. Call it after the charge has
 * grown, and before the growth is logged. */
static INLINED void note_growth(struct device *device, uint64_t time, bool checks_peers)
{
    if (!device->gpu.slot)
        return;
    uint64_t peers_hash = quota_note_peak(device->gpu.slot, checks_peers);
    if (peers_hash != device->peers_hash)
        log_peers(device, time);
    device->peers_hash = peers_hash;
}

void charge_note_tensor(struct device *device, uint64_t time)
{
    static atomic_uint_least64_t next[LOG_GPU_MAX];
    if (time < next[device->ordinal])
        return;
    next[device->ordinal] = time + MILLISECOND;
    account_lock();
    note_growth(device, time, true);
    account_unlock();
}

static INLINED void charge_block(const struct block *block, uint64_t id, uint64_t charge,
                                 uint16_t flags)
{
    struct device *device = device_at(block->gpu);
    change(device, (int64_t)charge, 0, block->kind == LOG_KIND_MANAGED);
    uint64_t time = log_time();
    if (charge)
        note_growth(device, time, false);
    thread_requests.bytes += on_device(block);
    thread_requests.refused = 0;
    if (!time)
        return;
    struct log_alloc body = {
        .time = time,
        .id = id,
        .requested = block->requested,
        .size = block->size,
        .charge = charge,
        .stack = block->stack,
        .kind = block->kind,
        .flags = flags | (block->is_charged ? 0 : LOG_FLAG_UNCHARGED),
    };
    LOG_RECORD(LOG_ALLOC, block->gpu, body);
}

void charge_warn_no_memory(void)
{
    static atomic_flag was_said;
    if (!atomic_flag_test_and_set(&was_said))
        message("out of host memory or descriptors: calls that cannot be counted will be refused, "
                "and some GPU blocks may stay charged after they are freed");
}

void charge_enter_untracked(const struct block *block, uint64_t id)
{
    charge_warn_no_memory();
    log_note(LOG_NOTE_UNTRACKED,
             "Host memory ran out, so some blocks stayed charged after they were freed.");
    charge_block(block, id, block->is_charged ? block->size : 0, 0);
}

uint64_t charge_enter(struct block *block, uint64_t id, uint16_t flags)
{
    struct table *table = ledger_blocks(ledger_space_of(block->kind));
    struct block *old = table_find(table, id);
    if (old)
        charge_forget(old);
    uint64_t charge;
    if (!ledger_add(table, block, id, &charge)) {
        charge_enter_untracked(block, id);
        free(block);
        return charge;
    }
    if (block->kind == LOG_KIND_POOLED)
        ((struct pool *)block->owner)->live += block->size;
    charge_block(block, id, charge, flags);
    return charge;
}

INLINED uint64_t charge_remove(struct block *block)
{
    uint64_t credit = ledger_remove(block);
    thread_requests.bytes -= on_device(block);
    if (block->kind == LOG_KIND_POOLED)
        ((struct pool *)block->owner)->live -= block->size;
    if (log_is_on()) {
        struct log_free body = {
            .time = clock_now(), .id = block->entry.key, .credit = credit, .kind = block->kind};
        LOG_RECORD(LOG_FREE, block->gpu, body);
    }
    change(device_at(block->gpu), -(int64_t)credit, (int64_t)credit,
           block->kind == LOG_KIND_MANAGED);
    return credit;
}

void charge_forget(struct block *block)
{
    budget_change(&device_at(block->gpu)->gpu, 0, -(int64_t)charge_remove(block));
    free(block);
}

uint64_t charge_set_gauge(struct device *device, struct gauge *gauge, uint64_t size, uint32_t stack)
{
    uint64_t before = gauge->size;
    if (size == before)
        return 0;
    gauge->size = size;
    bool is_charged = !(gauge->flags & LOG_FLAG_UNCHARGED);
    uint64_t growth = is_charged ? sub_u64(size, before) : 0;
    if (growth)
        change(device, (int64_t)growth, 0, gauge->is_managed);
    struct log_gauge body = {log_time(), gauge->id, size, stack, gauge->kind, gauge->flags};
    if (growth)
        note_growth(device, body.time, false);
    LOG_RECORD(LOG_GAUGE, device->gpu.index, body);
    if (is_charged && !growth)
        change(device, (int64_t)(size - before), 0, gauge->is_managed);
    return growth;
}

void charge_check_overshoot(struct device *device, enum log_kind kind, uint64_t growth,
                            uint32_t stack)
{
    static struct message_rate rate;
    struct shortfall over;
    /* Allocations that are in flight were admitted without this growth, so they may now pass the
     * limit too. */
    device->gpu.may_overshoot |= growth && device->gpu.activity->allocating;
    if (!growth)
        return;
    if (!budget_is_over(&device->gpu, 0, BOUNDS_STRETCHED, &over)) {
        /* A pool may still be trimmed back under the limit. So for a pool, it is left to
         * pool_claim_overran to tell the job that it uses headroom. */
        if (device->gpu.has_headroom && kind != LOG_KIND_POOL)
            headroom_note_use(device, 0);
        return;
    }
    struct log_refusal body = {
        .time = clock_now(),
        .requested = growth,
        .needed = growth,
        .charged = over.charged,
        .limit = over.limit,
        .stack = stack,
        .kind = kind,
        .scope = over.scope,
        .card_used = LOG_UNKNOWN,
    };
    LOG_RECORD(LOG_OVERSHOOT, device->gpu.index, body);
    if (message_is_due(&rate))
        message("GPU %d is %s over its %s limit: the driver took %s that could not be known "
                "beforehand. Further growth will be refused",
                device->ordinal, SIZE_TEXT(over.charged - over.limit), SIZE_TEXT(over.limit),
                SIZE_TEXT(growth));
}
