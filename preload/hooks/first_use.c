#include "hooks/first_use.h"

#include "charge/overhead.h"
#include "charge/refusal.h"
#include "core/base/util.h"

/* A first use cannot be undone, and most take nothing, so they go on until the charge is this far
 * over the limit. */
#define OVERSHOOT_MAX (128 * MIB)

enum {
    SEEN_SLOTS = 32768,
    SEEN_PROBES = 8,
};

static atomic_uint_least64_t seen[SEEN_SLOTS];
static atomic_uint_least64_t era;

struct use {
    uint64_t key; /* 0 if this is not the first */
    struct watch watch;
};

void first_use_forget_all(void)
{
    era++;
}

static bool was_seen(uint64_t key)
{
    for (uint64_t i = 0; i < SEEN_PROBES; i++) {
        uint64_t slot = atomic_load_explicit(&seen[(key + i) % SEEN_SLOTS], memory_order_relaxed);
        if (slot == key || !slot)
            return slot == key;
    }
    return false;
}

/* Where all places are taken, mostly by keys of past eras, one is given up at random. */
static void mark_seen(uint64_t key)
{
    uint64_t i = 0;
    while (i < SEEN_PROBES && seen[(key + i) % SEEN_SLOTS])
        i++;
    seen[(key + (i < SEEN_PROBES ? i : clock_now() % SEEN_PROBES)) % SEEN_SLOTS] = key;
}

static bool is_far_over(struct device *device)
{
    struct shortfall over;
    for (int round = 0; round < 2; round++) {
        if (round)
            overhead_measure(device);
        account_lock();
        bool is_over = budget_is_over(&device->gpu, BOUNDS_ENFORCED, &over);
        account_unlock();
        if (!is_over || over.charged - over.limit <= OVERSHOOT_MAX)
            return false;
    }
    refusal_by_limit(&(struct refusal){device, LOG_KIND_OVERHEAD, 0, 0}, &over);
    return true;
}

/* `name` tells symbols of one handle apart, and a launch from a load. */
static bool use_begin(struct use *use, const void *handle, const char *name)
{
    CUcontext context = NULL;
    driver.cuCtxGetCurrent(&context);
    uint64_t key = hash_word(hash_word(era, (uintptr_t)context), (uintptr_t)handle);
    key = (name ? hash_text(key, name) : key) | (uint64_t)1 << 63;
    use->key = was_seen(key) ? 0 : key;
    if (!use->key)
        return true;
    struct device *device = device_current().device;
    if (device && is_far_over(device))
        return false;
    watch_begin(&use->watch, device, WATCH_GROWTH);
    return true;
}

static CUresult use_end(struct use *use, CUresult result)
{
    if (use->key) {
        mark_seen(use->key);
        watch_end(&use->watch);
    }
    return result;
}

#define ON_FIRST_USE(handle, name, call)                                                           \
    struct use use;                                                                                \
    return use_begin(&use, handle, name) ? use_end(&use, driver.call) : CUDA_ERROR_OUT_OF_MEMORY

CUresult hook_cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ON_FIRST_USE(module, name, cuModuleGetFunction(function, module, name));
}

CUresult hook_cuModuleGetGlobal(CUdeviceptr_v1 *address, unsigned *bytes, CUmodule module,
                                const char *name)
{
    ON_FIRST_USE(module, name, cuModuleGetGlobal(address, bytes, module, name));
}

CUresult hook_cuModuleGetGlobal_v2(CUdeviceptr *address, size_t *bytes, CUmodule module,
                                   const char *name)
{
    ON_FIRST_USE(module, name, cuModuleGetGlobal_v2(address, bytes, module, name));
}

CUresult hook_cuLibraryGetModule(CUmodule *module, CUlibrary library)
{
    ON_FIRST_USE(library, "", cuLibraryGetModule(module, library));
}

CUresult hook_cuLibraryGetGlobal(CUdeviceptr *address, size_t *bytes, CUlibrary library,
                                 const char *name)
{
    ON_FIRST_USE(library, name, cuLibraryGetGlobal(address, bytes, library, name));
}

CUresult hook_cuLibraryGetManaged(CUdeviceptr *address, size_t *bytes, CUlibrary library,
                                  const char *name)
{
    ON_FIRST_USE(library, name, cuLibraryGetManaged(address, bytes, library, name));
}

CUresult hook_cuKernelGetFunction(CUfunction *function, CUkernel kernel)
{
    ON_FIRST_USE(kernel, "", cuKernelGetFunction(function, kernel));
}

CUresult hook_cuFuncLoad(CUfunction function)
{
    ON_FIRST_USE(function, "", cuFuncLoad(function));
}

#define SHAPE_PARAMETERS                                                                           \
    unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,         \
        unsigned block_z, unsigned shared_bytes
#define SHAPE grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes

CUresult hook_cuLaunchKernel(CUfunction function, SHAPE_PARAMETERS, CUstream stream,
                             void **arguments, void **extra)
{
    ON_FIRST_USE(function, NULL, cuLaunchKernel(function, SHAPE, stream, arguments, extra));
}

CUresult hook_cuLaunchKernel_ptsz(CUfunction function, SHAPE_PARAMETERS, CUstream stream,
                                  void **arguments, void **extra)
{
    ON_FIRST_USE(function, NULL, cuLaunchKernel_ptsz(function, SHAPE, stream, arguments, extra));
}

CUresult hook_cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **arguments,
                               void **extra)
{
    ON_FIRST_USE(function, NULL, cuLaunchKernelEx(config, function, arguments, extra));
}

CUresult hook_cuLaunchKernelEx_ptsz(const CUlaunchConfig *config, CUfunction function,
                                    void **arguments, void **extra)
{
    ON_FIRST_USE(function, NULL, cuLaunchKernelEx_ptsz(config, function, arguments, extra));
}

CUresult hook_cuLaunchCooperativeKernel(CUfunction function, SHAPE_PARAMETERS, CUstream stream,
                                        void **arguments)
{
    ON_FIRST_USE(function, NULL, cuLaunchCooperativeKernel(function, SHAPE, stream, arguments));
}

CUresult hook_cuLaunchCooperativeKernel_ptsz(CUfunction function, SHAPE_PARAMETERS, CUstream stream,
                                             void **arguments)
{
    ON_FIRST_USE(function, NULL,
                 cuLaunchCooperativeKernel_ptsz(function, SHAPE, stream, arguments));
}
