/* Has the symbols of TensorFlow's allocator, but is a release whose structs must not be read. */
#include "e2e/programs/job.h"

void *allocate(void *allocator, size_t alignment, size_t bytes, const void *options) __asm__(
    "_ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE");
void *annotation(void) __asm__(
    "_ZN3tsl8profiler27ScopedMemoryDebugAnnotation27ThreadMemoryDebugAnnotationEv");

const char *TF_Version(void)
{
    return "2.140.0";
}

void *annotation(void)
{
    abort();
}

static int calls;

void *allocate(void *allocator, size_t alignment, size_t bytes, const void *options)
{
    calls++;
    SAME(allocator && alignment == 64 && options, true);
    __typeof__(cuMemAlloc_v2) *take = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2");
    CUdeviceptr address = 0;
    take(&address, bytes);
    return (void *)address;
}

typedef void *method(void *, size_t, size_t, const void *);
static method *const methods[] = {allocate};
struct allocator {
    method *const *methods;
};

struct allocator *own_allocator(void)
{
    static struct allocator allocator = {methods};
    return &allocator;
}

/* The allocator may be another library's. */
int make_tensor(struct allocator *allocator, size_t bytes)
{
    return allocator->methods[0](allocator, 64, bytes, &bytes) != NULL;
}

int count_calls(void)
{
    return calls;
}
