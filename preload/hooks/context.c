/* The life of contexts: what one costs is measured, and its blocks end with it. */
#include "charge/address_space.h"
#include "charge/charge.h"
#include "charge/contexts.h"
#include "charge/deferred.h"
#include "charge/overhead.h"
#include "charge/pool.h"
#include "core/log/log.h"
#include "hooks/first_use.h"
#include "stacks/stack.h"

static THREAD_LOCAL uint64_t size_before_creation;

static uint64_t current_serial(void)
{
    account_lock();
    uint64_t serial = ledger_serial();
    account_unlock();
    return serial;
}

/* Pools and cuMemCreate's memory outlive a context. Blocks after `serial` are its successor's. */
static void sweep(const struct device *device, uintptr_t owner, uint64_t serial)
{
    static const enum ledger_space spaces[] = {LEDGER_ADDRESSES, LEDGER_ARRAYS};
    account_lock();
    deferred_drop_context(device, owner);
    for (size_t i = 0; i < COUNT_OF(spaces); i++)
        TABLE_EACH(struct block, block, ledger_blocks(spaces[i]))
            if (block->gpu == device->gpu.index && block->owner == owner && !pool_of(block) &&
                block->serial <= serial)
                charge_forget(block);
    account_unlock();
    first_use_forget_all();
    log_flush();
}

static bool create_begin(struct watch *watch, CUdevice ordinal)
{
    struct device *device = device_use(ordinal);
    if (device && device->is_barred)
        return false;
    stack_attach();
    watch_begin(watch, device, WATCH_UNDOABLE);
    size_before_creation = address_space_size();
    return true;
}

/* False if the context is to be undone. */
static bool create_end(struct watch *watch, CUresult result)
{
    if (result != CUDA_SUCCESS) {
        watch_cancel(watch);
        return true;
    }
    address_space_note("creating a context", size_before_creation);
    return watch_end(watch);
}

static CUresult undone(struct watch *watch)
{
    watch_cancel(watch);
    if (!contexts_exist_on(watch->device))
        overhead_clear(watch->device);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult hook_cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice ordinal)
{
    if (!context || context_primary_is_active(ordinal))
        return driver.cuDevicePrimaryCtxRetain(context, ordinal);
    struct watch watch;
    CUcontext made;
    if (!create_begin(&watch, ordinal))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = driver.cuDevicePrimaryCtxRetain(&made, ordinal);
    if (!create_end(&watch, result)) {
        context_release_primary(ordinal);
        return undone(&watch);
    }
    if (result == CUDA_SUCCESS)
        *context = made;
    return result;
}

static CUresult finish_create(struct watch *watch, CUresult result, CUcontext *context)
{
    if (result == CUDA_SUCCESS)
        contexts_set(CONTEXTS_CREATED, *context, watch->device);
    if (create_end(watch, result))
        return result;
    contexts_set(CONTEXTS_CREATED, *context, NULL);
    driver.cuCtxDestroy_v2(*context);
    *context = NULL;
    return undone(watch);
}

CUresult hook_cuCtxCreate(CUcontext *context, unsigned flags, CUdevice ordinal)
{
    struct watch watch;
    if (!create_begin(&watch, ordinal))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return finish_create(&watch, driver.cuCtxCreate(context, flags, ordinal), context);
}

CUresult hook_cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice ordinal)
{
    struct watch watch;
    if (!create_begin(&watch, ordinal))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return finish_create(&watch, driver.cuCtxCreate_v2(context, flags, ordinal), context);
}

CUresult hook_cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinities, int count,
                             unsigned flags, CUdevice ordinal)
{
    struct watch watch;
    if (!create_begin(&watch, ordinal))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return finish_create(&watch, driver.cuCtxCreate_v3(context, affinities, count, flags, ordinal),
                         context);
}

CUresult hook_cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *options, unsigned flags,
                             CUdevice ordinal)
{
    struct watch watch;
    if (!create_begin(&watch, ordinal))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return finish_create(&watch, driver.cuCtxCreate_v4(context, options, flags, ordinal), context);
}

CUresult hook_cuGreenCtxCreate(CUgreenCtx *context, CUdevResourceDesc resources, CUdevice ordinal,
                               unsigned flags)
{
    struct watch watch;
    if (!create_begin(&watch, ordinal))
        return CUDA_ERROR_OUT_OF_MEMORY;
    CUresult result = driver.cuGreenCtxCreate(context, resources, ordinal, flags);
    if (!create_end(&watch, result)) {
        driver.cuGreenCtxDestroy(*context);
        *context = NULL;
        return undone(&watch);
    }
    if (result == CUDA_SUCCESS)
        contexts_set(CONTEXTS_GREEN, *context, watch.device);
    return result;
}

struct ending {
    struct watch watch;
    uint64_t serial;
};

static void ending_begin(struct ending *ending, struct device *device)
{
    watch_begin(&ending->watch, device && device->is_used ? device : NULL, WATCH_SHRINKING);
    ending->serial = current_serial();
}

static void ending_end(struct ending *ending, bool is_gone, uintptr_t owner)
{
    struct device *device = ending->watch.device;
    if (!device || !is_gone) {
        watch_cancel(&ending->watch);
        return;
    }
    sweep(device, owner, ending->serial);
    if (contexts_exist_on(device)) {
        watch_end(&ending->watch);
    } else {
        watch_cancel(&ending->watch);
        overhead_clear(device);
    }
}

/* The driver counts the retains, so it is asked whether this release was the last. */
static CUresult end_primary(CUresult (*real)(CUdevice), CUdevice ordinal, bool is_reset)
{
    struct ending ending;
    ending_begin(&ending, device_know(ordinal));
    CUresult result = real(ordinal);
    ending_end(&ending, result == CUDA_SUCCESS && (is_reset || !context_primary_is_active(ordinal)),
               0);
    return result;
}

CUresult hook_cuDevicePrimaryCtxRelease(CUdevice ordinal)
{
    return end_primary(driver.cuDevicePrimaryCtxRelease, ordinal, false);
}

CUresult hook_cuDevicePrimaryCtxRelease_v2(CUdevice ordinal)
{
    return end_primary(driver.cuDevicePrimaryCtxRelease_v2, ordinal, false);
}

CUresult hook_cuDevicePrimaryCtxReset(CUdevice ordinal)
{
    return end_primary(driver.cuDevicePrimaryCtxReset, ordinal, true);
}

CUresult hook_cuDevicePrimaryCtxReset_v2(CUdevice ordinal)
{
    return end_primary(driver.cuDevicePrimaryCtxReset_v2, ordinal, true);
}

CUresult hook_cuGreenCtxDestroy(CUgreenCtx context)
{
    struct device *device = contexts_find(CONTEXTS_GREEN, context);
    struct ending ending;
    ending_begin(&ending, device);
    contexts_set(CONTEXTS_GREEN, context, NULL);
    CUresult result = driver.cuGreenCtxDestroy(context);
    if (result != CUDA_SUCCESS)
        contexts_set(CONTEXTS_GREEN, context, device);
    ending_end(&ending, device && !context_primary_is_active(device->ordinal), 0);
    overhead_expire_all();
    return result;
}

/* Unlisted first, since the driver may give the handle to another thread's context at once.
 * A detach destroys only at the last use, and then the context stops being current. */
static CUresult end_created(CUresult (*real)(CUcontext), CUcontext context, bool is_detach)
{
    struct device *device = contexts_find(CONTEXTS_CREATED, context);
    struct ending ending;
    ending_begin(&ending, device);
    contexts_set(CONTEXTS_CREATED, context, NULL);
    CUresult result = real(context);
    bool is_gone = result == CUDA_SUCCESS && (!is_detach || device_current().context != context);
    if (is_gone)
        pool_note_synchronised((struct stream_id){0, context});
    else
        contexts_set(CONTEXTS_CREATED, context, device);
    ending_end(&ending, is_gone, (uintptr_t)context);
    return result;
}

CUresult hook_cuCtxDestroy(CUcontext context)
{
    return end_created(driver.cuCtxDestroy, context, false);
}

CUresult hook_cuCtxDestroy_v2(CUcontext context)
{
    return end_created(driver.cuCtxDestroy_v2, context, false);
}

CUresult hook_cuCtxDetach(CUcontext context)
{
    return end_created(driver.cuCtxDetach, context, true);
}

CUresult hook_cuCtxSetLimit(CUlimit limit, size_t value)
{
    size_t old;
    bool can_undo = driver.cuCtxGetLimit(&old, limit) == CUDA_SUCCESS;
    struct watch watch;
    watch_begin(&watch, device_current().device,
                !can_undo     ? WATCH_GROWTH
                : value < old ? WATCH_SHRINKING
                              : WATCH_UNDOABLE);
    CUresult result = driver.cuCtxSetLimit(limit, value);
    first_use_forget_all(); /* the heap and the stacks may be made at the next launch */
    if (watch_end(&watch))
        return result;
    driver.cuCtxSetLimit(limit, old);
    watch_cancel(&watch);
    return CUDA_ERROR_OUT_OF_MEMORY;
}
