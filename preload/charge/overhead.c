#include "charge/overhead.h"

#include "charge/claim.h"
#include "charge/deferred.h"
#include "charge/process.h"
#include "core/base/io_guard.h"
#include "core/log/log.h"
#include "stacks/stack.h"

/* What no hook sees is noticed at the first allocation after this long. */
#define FIGURE_LIFETIME (5 * SECOND)
#define UNKNOWN                                                                                    \
    "NVML gave no figures, so the memory of contexts and modules is unknown and is not counted."
#define DRAIN_TIME (200 * MILLISECOND)

/* Guarded by the account lock, except where atomic. */
static struct overhead {
    struct gauge charged;
    struct gauge unenforced; /* an estimate that a neighbour may have spoiled */
    struct identity identity;
    bool has_figure;
    atomic_bool is_doubtful; /* calls were in flight at the last reading */
    unsigned undoable;       /* calls in flight whose growth may yet be undone */
    atomic_uint_least64_t expiry;
} overheads[LOG_GPU_MAX];

struct reading {
    struct nvml_usage usage;
    uint64_t ticket;
    uint64_t resident; /* what the ledger holds that NVML counts */
    bool is_steady;    /* the ledger did not change while NVML was read */
    bool is_quiet;     /* nor was a call in flight */
};

static struct overhead *overhead_of(const struct device *device)
{
    return &overheads[device->ordinal];
}

static uint64_t coarse_now(void)
{
    return clock_read(CLOCK_MONOTONIC_COARSE);
}

void overhead_expire(const struct device *device)
{
    overhead_of(device)->expiry = 0;
}

void overhead_expire_all(void)
{
    for (struct device *device = NULL; (device = device_next(device));)
        overhead_expire(device);
}

static uint64_t resident_bytes(const struct device *device)
{
    return device->gpu.held - device->managed - overhead_of(device)->charged.size;
}

/* Pools shrink unseen, so they are read both before NVML and after. */
static void read_once(struct reading *reading, struct device *device)
{
    deferred_catch_up(device);
    account_lock();
    uint64_t version = device->gpu.version;
    reading->ticket = charge_ticket(&overhead_of(device)->charged);
    reading->resident = resident_bytes(device);
    reading->is_quiet = !device->in_flight;
    account_unlock();
    nvml_usage_take(&reading->usage, device);
    deferred_catch_up(device);
    account_lock();
    reading->is_steady = version == device->gpu.version;
    reading->is_quiet &= reading->is_steady && !device->in_flight;
    account_unlock();
}

static void count_reader(struct device *device, int change)
{
    account_lock();
    device->readers += (unsigned)change;
    account_unlock();
}

/* If other threads are busy, new claims are held back for a moment, to get an exact figure. */
static void read_quietly(struct reading *reading, struct device *device)
{
    read_once(reading, device);
    if (reading->is_quiet || !reading->usage.processes)
        return;
    count_reader(device, 1);
    for (uint64_t deadline = clock_now() + DRAIN_TIME;
         !reading->is_quiet && clock_now() < deadline;) {
        io_guard_pause(MILLISECOND);
        nvml_usage_free(&reading->usage);
        read_once(reading, device);
    }
    count_reader(device, -1);
}

struct proposal {
    uint64_t charged;
    uint64_t unenforced;
    bool is_estimate;
};

/* A call in flight may or may not be in the figure, which is then only an upper bound. */
static bool propose_from_figure(struct overhead *overhead, const struct reading *reading,
                                struct proposal *proposal)
{
    if (reading->is_quiet)
        nvml_usage_narrow(&overhead->identity, &reading->usage, reading->resident);
    uint64_t figure = nvml_usage_figure(&overhead->identity, &reading->usage);
    overhead->has_figure = figure != NVML_USAGE_UNKNOWN;
    if (!overhead->has_figure || !reading->is_steady)
        return overhead->has_figure;
    uint64_t size = sub_u64(figure, reading->resident);
    if (!reading->is_quiet)
        size = min_u64(size, overhead->charged.size);
    *proposal = (struct proposal){size, 0, overhead->identity.count > 1};
    return true;
}

/* The change on the whole card. A neighbour's memory must never cause a refusal, so it is charged
 * only if it is certainly ours, and a doubtful drop lifts the charge altogether. */
static void propose_from_change(const struct watch *watch, const struct reading *reading,
                                struct proposal *proposal)
{
    const struct overhead *overhead = overhead_of(watch->device);
    bool is_known =
        watch->before.used != NVML_USAGE_UNKNOWN && reading->usage.used != NVML_USAGE_UNKNOWN;
    bool is_ours =
        is_known && watch->was_quiet && reading->is_quiet && !watch->device->managed &&
        nvml_usage_others_stood_still(&overhead->identity, &watch->before, &reading->usage);
    if (!is_ours && watch->kind == WATCH_SHRINKING)
        *proposal = (struct proposal){0, proposal->charged + proposal->unenforced, true};
    if (is_known) {
        uint64_t *figure = is_ours ? &proposal->charged : &proposal->unenforced;
        *figure = sub_u64(*figure + reading->usage.used + watch->resident,
                          watch->before.used + reading->resident);
        proposal->is_estimate = true;
    }
    log_note(LOG_NOTE_OVERHEAD_UNKNOWN, "%s",
             is_known ? "NVML gave no figure for this process, so its contexts and modules are "
                        "estimated from the whole card, and count only where no other process "
                        "can have moved."
                      : UNKNOWN);
}

/* `watch` is null when no call is being watched. */
static struct proposal propose(struct device *device, const struct watch *watch,
                               const struct reading *reading)
{
    struct overhead *overhead = overhead_of(device);
    struct proposal proposal = {overhead->charged.size, overhead->unenforced.size,
                                overhead->charged.flags & LOG_FLAG_ESTIMATE};
    overhead->is_doubtful = !reading->is_quiet;
    if (!reading->is_quiet)
        overhead->expiry = min_u64(overhead->expiry, coarse_now() + SECOND);
    if (!overhead->identity.count)
        nvml_usage_identify(&overhead->identity, watch ? &watch->before : &(struct nvml_usage){0},
                            &reading->usage);
    if (propose_from_figure(overhead, reading, &proposal))
        return proposal;
    if (watch && watch->has_before)
        propose_from_change(watch, reading, &proposal);
    else if (reading->resident)
        log_note(LOG_NOTE_OVERHEAD_UNKNOWN, UNKNOWN);
    return proposal;
}

static uint64_t apply(struct device *device, struct proposal proposal, uint64_t ticket,
                      uint32_t stack)
{
    struct overhead *overhead = overhead_of(device);
    overhead->charged.kind = overhead->unenforced.kind = LOG_KIND_OVERHEAD;
    overhead->charged.flags = proposal.is_estimate ? LOG_FLAG_ESTIMATE : 0;
    overhead->unenforced.id = 1;
    overhead->unenforced.flags = LOG_FLAG_ESTIMATE | LOG_FLAG_UNCHARGED;
    charge_set_gauge(device, &overhead->unenforced, ticket, proposal.unenforced, stack);
    return charge_set_gauge(device, &overhead->charged, ticket, proposal.charged, stack);
}

/* False if the watched call is to be undone. */
static bool measure(struct device *device, const struct watch *watch)
{
    struct overhead *overhead = overhead_of(device);
    struct reading reading;
    overhead->expiry = coarse_now() + FIGURE_LIFETIME; /* first, so that no later expiry is lost */
    read_quietly(&reading, device);
    uint32_t stack = watch ? stack_capture() : 0;
    bool is_undoable = watch && watch->kind == WATCH_UNDOABLE;
    /* The cap fails closed. With no growth to undo, the figure is just read again soon. */
    if (reading.usage.is_starved && process_is_limited()) {
        charge_note_starvation();
        overhead_expire(device);
        return !is_undoable;
    }

    account_lock();
    struct proposal proposal = propose(device, watch, &reading);
    uint64_t growth = sub_u64(proposal.charged, overhead->charged.size);
    /* Growth that another thread is about to judge is left to that thread. */
    if (!growth || (!is_undoable && !overhead->undoable))
        charge_check_overshoot(device, LOG_KIND_OVERHEAD,
                               apply(device, proposal, reading.ticket, stack), stack);
    else if (!is_undoable)
        overhead_expire(device);
    account_unlock();
    nvml_usage_free(&reading.usage);

    if (growth && is_undoable) {
        struct claim claim = {.device = device, .most = growth, .is_overhead = true};
        claim.block = (struct block){.requested = growth, .kind = LOG_KIND_OVERHEAD};
        if (!claim_begin(&claim)) {
            overhead_expire(device);
            return false;
        }
        account_lock();
        apply(device, proposal, reading.ticket, stack);
        account_unlock();
        claim_drop(&claim, CUDA_SUCCESS);
    }
    log_flush();
    return true;
}

void overhead_measure(struct device *device)
{
    if (device->is_used && !device->is_barred)
        measure(device, NULL);
}

void overhead_measure_if_due(struct device *device)
{
    if (coarse_now() >= overhead_of(device)->expiry)
        overhead_measure(device);
}

static bool is_idle(const struct device *device)
{
    account_lock();
    bool has_none = !device->in_flight;
    account_unlock();
    return has_none;
}

void overhead_catch_up(struct device *device)
{
    if (!device->is_used)
        return;
    if (overhead_of(device)->is_doubtful && is_idle(device))
        overhead_expire(device);
    overhead_measure_if_due(device);
    deferred_catch_up(device);
}

void overhead_clear(struct device *device)
{
    struct overhead *overhead = overhead_of(device);
    account_lock();
    overhead->identity.count = 0;
    overhead->has_figure = false;
    apply(device, (struct proposal){0}, charge_ticket(&overhead->charged), 0);
    account_unlock();
    log_flush();
}

void watch_begin(struct watch *watch, struct device *device, enum watch_kind kind)
{
    *watch = (struct watch){.kind = kind};
    if (!device || device->is_barred)
        return;
    watch->device = device;
    account_lock();
    overhead_of(device)->undoable += kind == WATCH_UNDOABLE;
    watch->has_before = !overhead_of(device)->has_figure;
    account_unlock();
    if (watch->has_before) {
        struct reading reading;
        read_quietly(&reading, device);
        watch->before = reading.usage;
        watch->was_quiet = reading.is_quiet;
        watch->resident = reading.resident;
    }
}

void watch_cancel(struct watch *watch)
{
    nvml_usage_free(&watch->before);
    if (watch->device && watch->kind == WATCH_UNDOABLE) {
        account_lock();
        bool was_last = !--overhead_of(watch->device)->undoable;
        account_unlock();
        if (was_last) /* for growth that was left to this call */
            overhead_measure_if_due(watch->device);
    }
}

bool watch_end(struct watch *watch)
{
    if (watch->device && !measure(watch->device, watch))
        return false;
    watch_cancel(watch);
    return true;
}
