#include "charge/claim.h"

#include "charge/contexts.h"
#include "charge/deferred.h"
#include "charge/overhead.h"
#include "charge/pool.h"
#include "charge/refusal.h"
#include "core/base/io_guard.h"
#include "core/log/log.h"
#include "stacks/stack.h"

/* How long a call in flight, perhaps in a stopped process, can keep another waiting. */
#define PATIENCE SECOND

enum {
    /* Over the limit, idle memory is relied on until that has gone wrong this often. */
    OVERSHOOTS_MAX = 2
};

/* A small block needs no page if a charged one has a gap. Claims that count on a gap go one at
 * a time, or two could count on the same one. */
static uint64_t least_for_small(const struct claim *claim)
{
    if (claim->device->is_filling_gap || claim->device->small_frees)
        return CLAIM_WAIT;
    return ledger_has_gap(&claim->block) ? 0 : LEDGER_PAGE;
}

struct claim claim_for(struct device_context target, enum log_kind kind, uint64_t bytes)
{
    if (!bytes || !target.device)
        return (struct claim){.block = {.requested = bytes, .kind = kind}};
    struct block block = {
        .requested = bytes,
        .size = kind == LOG_KIND_PINNED ? bytes : ledger_footprint(bytes),
        .owner = context_owner(target.context),
        .gpu = target.device->gpu.index,
        .kind = kind,
        .is_charged =
            kind != LOG_KIND_PINNED && (kind != LOG_KIND_MANAGED || settings_get()->charge_managed),
    };
    if (ledger_shares_pages(&block))
        return (struct claim){target.device, block, LEDGER_PAGE, .least = least_for_small};
    return (struct claim){target.device, block, .most = block.is_charged ? block.size : 0};
}

struct attempt {
    enum fit fit;
    struct shortfall shortfall;
    uint64_t needed;
    bool would_refuse; /* it fits, but only because a limit merely observes */
};

/* Sets claim->reserved to what was asked for, whatever the fit. */
static enum fit reserve(struct claim *claim, enum bounds bounds, struct shortfall *shortfall)
{
    struct device *device = claim->device;
    claim->reserved = claim->most;
    enum fit fit = budget_reserve(&device->gpu, claim->most, bounds, shortfall);
    if (fit == FIT_YES || !claim->least)
        return fit;
    struct shortfall over;
    if (device->overshoots && !budget_is_over(&device->gpu, BOUNDS_ENFORCED, &over))
        device->overshoots = 0;
    uint64_t least = device->overshoots < OVERSHOOTS_MAX ? claim->least(claim) : claim->most;
    if (least == CLAIM_WAIT)
        return FIT_BUSY;
    if (least >= claim->most)
        return fit;
    claim->reserved = least;
    return budget_reserve(&device->gpu, least, bounds, shortfall);
}

static struct attempt try_once(struct claim *claim, bool is_patient)
{
    struct device *device = claim->device;
    struct attempt attempt = {.fit = FIT_BUSY};
    account_lock();
    if (!device->readers || !is_patient) {
        attempt.fit = reserve(claim, BOUNDS_ALL, &attempt.shortfall);
        attempt.needed = claim->reserved;
        if (attempt.fit != FIT_YES && attempt.shortfall.observe) {
            struct shortfall enforced;
            attempt.would_refuse = attempt.fit == FIT_FULL;
            attempt.fit = reserve(claim, BOUNDS_ENFORCED, &enforced);
            if (attempt.fit != FIT_YES)
                attempt.shortfall = enforced;
        }
    }
    if (attempt.fit == FIT_YES) {
        claim->counts_on_gap = claim->least == least_for_small && !claim->reserved;
        device->is_filling_gap |= claim->counts_on_gap;
        claim->unreserved_growths = quota_unreserved_growths();
        device->in_flight++;
        if (claim->asked)
            *claim->asked += claim->block.size;
    }
    account_unlock();
    return attempt;
}

/* Before a refusal: our figures may be out of date, and idle reserves can be given back, as the
 * driver itself would do on a full card. */
static void make_room(const struct claim *claim, const struct attempt *attempt, int round)
{
    const struct shortfall *shortfall = &attempt->shortfall;
    if (round == 1)
        pool_trim_idle(claim->device,
                       sub_u64(add_u64(shortfall->charged, attempt->needed), shortfall->limit));
    else if (claim->is_overhead)
        deferred_catch_up(claim->device);
    else
        overhead_measure(claim->device);
}

static bool admit(struct claim *claim)
{
    struct attempt attempt = try_once(claim, true);
    uint64_t deadline = attempt.fit == FIT_YES ? 0 : clock_now() + PATIENCE;
    bool is_patient = true;
    for (int round = 0; attempt.fit != FIT_YES; attempt = try_once(claim, is_patient)) {
        if (attempt.fit == FIT_BUSY && is_patient)
            io_guard_pause(MILLISECOND / 2);
        else if (round < 2)
            make_room(claim, &attempt, round++);
        else
            break;
        is_patient = clock_now() < deadline;
    }
    if (attempt.fit != FIT_YES || attempt.would_refuse) {
        struct refusal refusal = {claim->device, claim->block.kind, claim->block.requested,
                                  attempt.needed};
        refusal_by_limit(&refusal, &attempt.shortfall);
    }
    return attempt.fit == FIT_YES;
}

bool claim_begin(struct claim *claim)
{
    if (!claim->device)
        return true;
    if (claim->device->is_barred)
        return false;
    if (claim->block.kind != LOG_KIND_PINNED && !claim->is_overhead)
        charge_trail.device = claim->device;
    if (!claim->is_overhead)
        overhead_measure_if_due(claim->device);
    return admit(claim);
}

uint32_t claim_stack(struct claim *claim)
{
    if (!claim->has_stack)
        claim->block.stack = stack_capture();
    claim->has_stack = true;
    return claim->block.stack;
}

/* A page's bytes may have to stay pending after the call that reserved or freed them has ended:
 * a block whose gap was taken opens a page, and a page lasts until its slowest free is done. */
static void unreserve(struct device *device, uint64_t bytes, bool keeps_back)
{
    device->in_flight--;
    device->kept_back += keeps_back ? bytes : 0;
    bytes = keeps_back ? 0 : bytes;
    if (!device->is_filling_gap && !device->small_frees) {
        bytes += device->kept_back;
        device->kept_back = 0;
    }
    budget_change(&device->gpu, 0, -(int64_t)bytes);
}

static void settle(const struct claim *claim, uint64_t charge)
{
    struct device *device = claim->device;
    uint64_t covered = claim->counts_on_gap ? device->kept_back : claim->reserved;
    device->is_filling_gap &= !claim->counts_on_gap;
    if (claim->asked)
        *claim->asked -= claim->block.size;
    unreserve(device, claim->reserved,
              device->is_filling_gap && claim->least == least_for_small && !charge);
    if (charge > covered)
        device->overshoots +=
            charge_check_overshoot(device, claim->block.kind, charge, claim->block.stack);
    else if (claim->unreserved_growths != quota_unreserved_growths())
        charge_recheck_overshoot(device, claim->block.kind, charge, claim->block.stack);
}

CUresult claim_keep(struct claim *claim, uint64_t id)
{
    if (!claim->device)
        return CUDA_SUCCESS;
    claim_stack(claim);
    uint64_t charge = 0;
    account_lock();
    struct block *block = ledger_copy(&claim->block);
    if (block)
        charge = charge_enter(block, id, 0);
    else
        charge_enter_untracked(&claim->block, id);
    settle(claim, charge);
    account_unlock();
    log_flush();
    return CUDA_SUCCESS;
}

CUresult claim_drop(struct claim *claim, CUresult result)
{
    if (!claim->device)
        return result;
    account_lock();
    settle(claim, 0);
    account_unlock();
    if (result == CUDA_ERROR_OUT_OF_MEMORY && claim->block.kind != LOG_KIND_PINNED)
        refusal_by_card(&(struct refusal){claim->device, claim->block.kind, claim->block.requested,
                                          claim->block.size});
    return result;
}

struct release release_begin_locked(struct block *block)
{
    if (!block)
        return (struct release){0};
    struct device *device = device_at(block->gpu);
    device->in_flight++;
    device->small_frees += ledger_shares_pages(block);
    return (struct release){block, charge_remove(block)};
}

struct release release_begin(enum ledger_space space, uint64_t id)
{
    account_lock();
    struct release release = release_begin_locked(table_find(ledger_blocks(space), id));
    account_unlock();
    return release;
}

/* Growth that was judged while these bytes were on their way out may be an overshoot after all. */
static void restore(struct block *block)
{
    struct block was = *block;
    charge_check_overshoot(device_at(was.gpu), was.kind,
                           charge_enter(block, was.entry.key, LOG_FLAG_RESTORED), was.stack);
}

CUresult release_end(struct release release, CUresult result)
{
    struct block *block = release.block;
    if (!block)
        return result;
    struct device *device = device_at(block->gpu);
    bool is_small = ledger_shares_pages(block);
    account_lock();
    if (result == CUDA_SUCCESS)
        free(block);
    else
        restore(block);
    device->small_frees -= is_small;
    unreserve(device, release.credit, is_small);
    account_unlock();
    log_flush();
    return result;
}
