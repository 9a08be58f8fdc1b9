#include "charge/pool.h"

#include <pthread.h>

#include "charge/overhead.h"
#include "core/base/io_guard.h"
#include "core/log/log.h"

static struct pool *_Atomic pools;
static uint64_t last_id;

struct stream_id pool_stream_id(CUstream stream, CUcontext context)
{
    uintptr_t key = stream ? (uintptr_t)stream : (uintptr_t)CU_STREAM_LEGACY;
    return (struct stream_id){stream == CU_STREAM_PER_THREAD ? (uintptr_t)pthread_self() : key,
                              context};
}

static bool same_stream(struct stream_id a, struct stream_id b)
{
    return a.stream == b.stream && a.context == b.context;
}

bool pool_any(void)
{
    return pools != NULL;
}

struct pool *pool_find(CUmemoryPool handle)
{
    for (struct pool *pool = pools; pool; pool = pool->next)
        if (pool->handle == handle && !pool->is_destroyed)
            return pool;
    return NULL;
}

struct pool *pool_add(CUmemoryPool handle, struct device *device, bool is_on_host, bool is_managed)
{
    struct pool *spare = NULL;
    account_lock();
    struct pool *pool = pools;
    for (; pool; pool = pool->next) {
        if (!pool->is_destroyed && pool->handle == handle && (handle || pool->device == device))
            break;
        if (pool->is_destroyed && !pool->users && !pool->live && !pool->reserve.size)
            spare = pool;
    }
    if (!pool && (pool = spare ? spare : calloc(1, sizeof *pool))) {
        size_t start = offsetof(struct pool, handle);
        memset((char *)pool + start, 0, sizeof *pool - start);
        pool->handle = handle;
        pool->device = device;
        pool->is_on_host = is_on_host;
        pool->step = LEDGER_PAGE;
        pool->reserve = (struct gauge){
            .id = ++last_id,
            .kind = handle ? LOG_KIND_POOL : LOG_KIND_GRAPH,
            .flags = is_managed && !settings_get()->charge_managed ? LOG_FLAG_UNCHARGED : 0,
            .is_managed = is_managed,
        };
        if (!spare) {
            pool->next = pools;
            pools = pool;
        }
    }
    if (!pool)
        charge_note_starvation();
    account_unlock();
    return pool;
}

/* When the table is full the smallest entry goes, which at worst costs a logged overshoot. */
void pool_note_freeing(struct pool *pool, struct stream_id stream_id, uint64_t bytes)
{
    struct freeing *chosen = pool->freeing;
    for (struct freeing *at = pool->freeing; at < pool->freeing + POOL_STREAMS; at++) {
        if (same_stream(at->stream_id, stream_id)) {
            at->bytes += bytes;
            return;
        }
        chosen = at->bytes < chosen->bytes ? at : chosen;
    }
    *chosen = (struct freeing){stream_id, bytes};
}

static uint64_t freeing_outside(const struct pool *pool, struct stream_id stream_id)
{
    uint64_t bytes = 0;
    for (const struct freeing *at = pool->freeing; at < pool->freeing + POOL_STREAMS; at++)
        bytes += same_stream(at->stream_id, stream_id) ? 0 : at->bytes;
    return bytes;
}

void pool_note_synchronised(struct stream_id stream_id)
{
    account_lock();
    for (struct pool *pool = pools; pool; pool = pool->next)
        for (struct freeing *at = pool->freeing; at < pool->freeing + POOL_STREAMS; at++)
            if (at->stream_id.context == stream_id.context &&
                (!stream_id.stream || at->stream_id.stream == stream_id.stream))
                at->bytes = 0;
    account_unlock();
}

/* A destroyed pool cannot be asked. It is gone once its last block's free has been reached. */
static void settle_destroyed(struct pool *pool)
{
    if (!pool->reserve.size || pool->users || pool->live ||
        freeing_outside(pool, (struct stream_id){0}))
        return;
    charge_set_gauge(pool->device, &pool->reserve, charge_ticket(&pool->reserve), 0, 0);
    overhead_expire(pool->device);
}

enum visit {
    VISIT_READ,
    VISIT_TRIM,
};

static CUresult ask_driver(CUmemoryPool handle, CUdevice ordinal, enum visit visit, uint64_t *size)
{
    CUstreamCaptureMode mode = driver_relax();
    if (visit == VISIT_TRIM && handle)
        driver.cuMemPoolTrimTo(handle, 0);
    else if (visit == VISIT_TRIM)
        driver.cuDeviceGraphMemTrim(ordinal);
    CUresult result =
        handle ? driver.cuMemPoolGetAttribute(handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, size)
               : driver.cuDeviceGetGraphMemAttribute(ordinal,
                                                     CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, size);
    driver_unrelax(mode);
    return result;
}

/* With `device`, only if the pool is on it and holds something. */
static void visit_pool(struct pool *pool, const struct device *device, enum visit visit,
                       uint32_t stack)
{
    account_lock();
    if (pool->is_destroyed)
        settle_destroyed(pool);
    bool wanted = !pool->is_destroyed && !pool->is_on_host &&
                  (!device || (pool->device == device && pool->reserve.size));
    uint64_t ticket = wanted ? charge_ticket(&pool->reserve) : 0;
    pool->users += wanted;
    account_unlock();
    if (!wanted)
        return;
    uint64_t size;
    CUresult result = ask_driver(pool->handle, pool->device->ordinal, visit, &size);
    account_lock();
    if (result == CUDA_SUCCESS) {
        uint64_t growth = charge_set_gauge(pool->device, &pool->reserve, ticket, size, stack);
        pool->device->overshoots +=
            charge_check_overshoot(pool->device, pool->reserve.kind, growth, stack);
    }
    pool->users--;
    account_unlock();
    log_flush();
}

void pool_refresh(struct pool *pool)
{
    visit_pool(pool, NULL, VISIT_READ, 0);
}

void pool_refresh_all(const struct device *device)
{
    for (struct pool *pool = pools; pool; pool = pool->next)
        visit_pool(pool, device, VISIT_READ, 0);
}

void pool_trim_idle(const struct device *device, uint64_t missing)
{
    uint64_t idle = 0;
    account_lock();
    for (const struct pool *pool = pools; pool; pool = pool->next)
        if (pool->device == device && !pool->is_destroyed)
            idle += sub_u64(pool->reserve.size, pool->live);
    account_unlock();
    for (struct pool *pool = pools; pool && idle && idle >= missing; pool = pool->next)
        visit_pool(pool, device, VISIT_TRIM, 0);
}

void pool_destroy_begin(struct pool *pool)
{
    visit_pool(pool, pool->device, VISIT_TRIM, 0);
    account_lock();
    pool->is_destroyed = true;
    for (uint64_t deadline = clock_now() + SECOND; pool->users && clock_now() < deadline;) {
        account_unlock();
        io_guard_pause(MILLISECOND / 4);
        account_lock();
    }
    pool->users++; /* keeps the struct from being reused until the driver has answered */
    account_unlock();
}

void pool_destroy_end(struct pool *pool, CUresult result)
{
    account_lock();
    pool->users--;
    pool->is_destroyed = result == CUDA_SUCCESS;
    if (pool->is_destroyed)
        settle_destroyed(pool);
    account_unlock();
    log_flush();
}

static uint64_t least_growth(const struct claim *base)
{
    const struct pool_claim *claim = (const struct pool_claim *)base;
    const struct pool *pool = claim->pool;
    uint64_t busy = pool->live + pool->asked;
    if (!claim->reuses_any_stream)
        busy += freeing_outside(pool, claim->stream_id);
    uint64_t idle = sub_u64(pool->reserve.size, busy);
    return round_up(sub_u64(base->block.size, idle), pool->step);
}

bool pool_claim_begin(struct pool_claim *claim, uint64_t bytes)
{
    struct pool *pool = claim->pool;
    claim->claim = claim_for((struct device_context){pool->device, NULL}, LOG_KIND_POOLED, bytes);
    struct block *block = &claim->claim.block;
    block->size = round_up(min_u64(bytes, LEDGER_BLOCK_MAX), LEDGER_SMALL_STEP);
    block->owner = (uintptr_t)pool;
    block->is_charged = false;
    claim->claim.least = least_growth;
    claim->claim.asked = &pool->asked;
    account_lock();
    claim->claim.most =
        pool->reserve.flags & LOG_FLAG_UNCHARGED ? 0 : round_up(block->size, pool->step);
    pool->calls++;
    claim->call = pool->asked ? 0 : pool->calls;
    account_unlock();
    if (!claim_begin(&claim->claim))
        return false;
    account_lock();
    claim->reserve_before = pool->reserve.size;
    account_unlock();
    return true;
}

void pool_claim_settle(struct pool_claim *claim, CUresult result)
{
    struct pool *pool = claim->pool;
    if (!claim->claim.device)
        return;
    visit_pool(pool, NULL, VISIT_READ, claim_stack(&claim->claim));
    if (result != CUDA_SUCCESS)
        return;
    uint64_t size = claim->claim.block.size;
    account_lock();
    for (struct freeing *at = pool->freeing; at < pool->freeing + POOL_STREAMS; at++)
        if (same_stream(at->stream_id, claim->stream_id))
            at->bytes = sub_u64(at->bytes, size);
    /* Growth beyond the request shows the step, which lets the next refusal come beforehand. */
    uint64_t growth = sub_u64(pool->reserve.size, claim->reserve_before);
    if (claim->call == pool->calls) {
        uint64_t step = pool->step;
        while (round_up(size, step) < growth)
            step *= 2;
        pool->step = round_up(size, step) == growth ? step : pool->step;
    }
    account_unlock();
}
