/* TensorFlow's BFC allocator. Its structs change from release to release under the same symbol
 * names, so nothing is read unless the release is one whose layout we have checked. */
#include <errno.h>
#include <stdio.h>

#include "charge/charge.h"
#include "core/log/log.h"
#include "frameworks/tensor.h"

#define ALLOCATE "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE"
#define DEALLOCATE "_ZN3tsl12BFCAllocator13DeallocateRawEPv"
#define ALLOCATED_SIZE "_ZNK3tsl12BFCAllocator13AllocatedSizeEPKv"
#define STATISTICS "_ZN3tsl12BFCAllocator8GetStatsEv"
#define ANNOTATION "_ZN3tsl8profiler27ScopedMemoryDebugAnnotation27ThreadMemoryDebugAnnotationEv"
#define STRING_DESTRUCTOR "_ZNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEED1Ev"
#define LIBRARY "libtensorflow_framework.so.2"
#define KNOWN_RELEASE "2.14."

enum {
    POOLS_MAX = 128,
    GRAIN = 256,
};

/* libstdc++'s std::string. A short one's `data` points into `local`. */
struct cxx_string {
    char *data;
    size_t length;
    char local[16];
};

struct annotation {
    const char *op;
    int64_t step;
    const char *region;
    int32_t type;
    struct shape_function {
        void *storage[2];
        void *manager;
        struct cxx_string (*invoke)(const struct shape_function *);
    } shape;
};

/* The start of std::optional<AllocatorStats>, with room for the rest. */
struct statistics {
    int64_t allocations;
    int64_t in_use;
    int64_t peak;
    int64_t largest;
    int64_t limit;
    bool has_limit;
    char rest[215];
};

typedef void *allocate_function(void *allocator, size_t alignment, size_t bytes,
                                const void *options);
typedef void deallocate_function(void *allocator, void *address);

EXPORTED allocate_function entry_tensorflow_allocate;
EXPORTED deallocate_function entry_tensorflow_deallocate;
TENSOR_INTERPOSE(entry_tensorflow_allocate, ALLOCATE);
TENSOR_INTERPOSE(entry_tensorflow_deallocate, DEALLOCATE);

static struct {
    allocate_function *_Atomic allocate;
    deallocate_function *_Atomic deallocate;
    size_t (*_Atomic allocated_size)(const void *allocator, const void *address);
    struct statistics (*_Atomic statistics)(void *allocator);
    const struct annotation *(*_Atomic annotation)(void);
    void (*_Atomic destroy_string)(struct cxx_string *);
    const char *_Atomic release;
    atomic_bool is_understood;
} real;

/* An allocator is a GPU's pool once it has asked the driver for device memory. */
static struct pool {
    void *_Atomic allocator;
    struct device *_Atomic device;
    atomic_uint_least64_t size;
    atomic_uint_least64_t logged_size;
} pools[POOLS_MAX];

static void attach(const void *caller)
{
    if (real.allocate)
        return;
    int saved = errno;
    const char *(*version)(void) = tensor_find_real("TF_Version", caller, "libtensorflow_cc.so.2");
    real.release = version ? version() : "of an unknown release";
    real.deallocate = tensor_find_real(DEALLOCATE, caller, LIBRARY);
    real.allocated_size = tensor_find_real(ALLOCATED_SIZE, caller, LIBRARY);
    real.statistics = tensor_find_real(STATISTICS, caller, LIBRARY);
    real.annotation = tensor_find_real(ANNOTATION, caller, LIBRARY);
    real.destroy_string = tensor_find_real(STRING_DESTRUCTOR, caller, LIBRARY);
    real.is_understood = text_starts(real.release, KNOWN_RELEASE) && real.allocated_size &&
                         real.statistics && real.annotation && real.destroy_string;
    real.allocate = tensor_find_real(ALLOCATE, caller, LIBRARY);
    errno = saved;
}

/* With `device`, the allocator is added if it is new. */
static struct pool *pool_of_allocator(void *allocator, struct device *device)
{
    for (struct pool *pool = pools; pool < pools + POOLS_MAX; pool++) {
        void *owner = pool->allocator;
        if (!owner && device && atomic_compare_exchange_strong(&pool->allocator, &owner, allocator))
            owner = allocator;
        if (owner == allocator && device)
            pool->device = device;
        if (owner == allocator || !owner)
            return owner && pool->device ? pool : NULL;
    }
    return NULL;
}

/* C may have moved the string on its way here, which leaves a short one pointing at the stack. */
static void read_shape(const struct shape_function *function, char *out, size_t room)
{
    struct cxx_string shape = function->invoke(function);
    if ((uintptr_t)shape.data - ((uintptr_t)&shape - 4 * KIB) < 8 * KIB)
        shape.data = shape.local;
    snprintf(out, room, "%.*s", (int)min_u64(shape.length, room), shape.data);
    real.destroy_string(&shape);
}

static void record(struct pool *pool, void *address, size_t bytes)
{
    const struct annotation *annotation = real.annotation();
    char shape[128] = "";
    if (annotation->shape.manager)
        read_shape(&annotation->shape, shape, sizeof shape);
    /* An operation that has no shape to give gives that of an empty tensor. */
    struct tensor tensor = {pool->device,   (uintptr_t)address,
                            bytes,          round_up(bytes, GRAIN),
                            annotation->op, *shape && strcmp(shape, "[0]") != 0 ? shape : NULL};
    tensor_pool_is(pool->device, (uint64_t)(pool - pools) + 1, &pool->logged_size, pool->size);
    if (address) {
        tensor.size = real.allocated_size(pool->allocator, address);
        tensor_made(&tensor);
    } else {
        struct statistics statistics = real.statistics(pool->allocator);
        tensor_failed(&tensor, (uint64_t)statistics.in_use,
                      statistics.has_limit ? (uint64_t)statistics.limit : LOG_UNKNOWN);
    }
}

void *entry_tensorflow_allocate(void *allocator, size_t alignment, size_t bytes,
                                const void *options)
{
    attach(__builtin_return_address(0));
    charge_trail = (struct charge_trail){0};
    void *address = real.allocate(allocator, alignment, bytes, options);
    struct charge_trail trail = charge_trail;
    struct pool *pool = pool_of_allocator(allocator, trail.device);
    if (!pool || !bytes || !tensor_is_recorded())
        return address;
    int saved = errno;
    pool->size += (uint64_t)trail.bytes;
    if (real.is_understood)
        record(pool, address, bytes);
    else
        log_note(LOG_NOTE_NO_TENSOR_LAYER,
                 "This is TensorFlow %s, and vramcap can read the pool of " KNOWN_RELEASE "x only.",
                 real.release);
    errno = saved;
    return address;
}

void entry_tensorflow_deallocate(void *allocator, void *address)
{
    attach(__builtin_return_address(0));
    const struct pool *pool =
        address && real.is_understood ? pool_of_allocator(allocator, NULL) : NULL;
    int saved = errno;
    if (pool && tensor_is_recorded())
        tensor_freed(pool->device, (uintptr_t)address);
    errno = saved;
    real.deallocate(allocator, address);
}
