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

void *allocate(void *allocator, size_t alignment, size_t bytes, const void *options)
{
    SAME(allocator && alignment == 64 && options, true);
    __typeof__(cuMemAlloc_v2) *take = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemAlloc_v2");
    CUdeviceptr address = 0;
    take(&address, bytes);
    return (void *)address;
}

int make_tensor(size_t bytes)
{
    return allocate(&bytes, 64, bytes, &bytes) != NULL;
}
