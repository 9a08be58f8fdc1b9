/* The ways of taking GPU memory that doctor tries. */
#include <dlfcn.h>

#include "doctor/probe.h"
#include "util/cuda.h"

#define REPORT_IT "Jobs that use this call can pass their limit. Report this output as a bug."
#define ROW_BYTES (32 * KIB)

static CUdeviceptr address;
static void *handle;
static CUmemGenericAllocationHandle physical;

static const CUmemPoolProps on_gpu = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};

static unsigned take_plain(uint64_t bytes)
{
    return CUDA(cuMemAlloc_v2)(&address, bytes);
}

static unsigned take_looked_up(uint64_t bytes)
{
    __typeof__(cuMemAlloc_v2) *allocate = NULL;
    REQUIRE(cuGetProcAddress, "cuMemAlloc", (void **)&allocate, 11030, 0);
    return allocate(&address, bytes);
}

static unsigned take_looked_up_v2(uint64_t bytes)
{
    __typeof__(cuMemAlloc_v2) *allocate = NULL;
    REQUIRE(cuGetProcAddress_v2, "cuMemAlloc", (void **)&allocate, 12000, 0, NULL);
    return allocate(&address, bytes);
}

static unsigned take_pitched(uint64_t bytes)
{
    size_t pitch;
    return CUDA(cuMemAllocPitch_v2)(&address, &pitch, ROW_BYTES - 4, bytes / ROW_BYTES, 4);
}

static unsigned take_managed(uint64_t bytes)
{
    return CUDA(cuMemAllocManaged)(&address, bytes, CU_MEM_ATTACH_GLOBAL);
}

static void give_plain(void)
{
    REQUIRE(cuMemFree_v2, address);
}

static CUDA_ARRAY3D_DESCRIPTOR shape_of(uint64_t bytes)
{
    return (CUDA_ARRAY3D_DESCRIPTOR){ROW_BYTES / 4, bytes / ROW_BYTES, 0, CU_AD_FORMAT_FLOAT, 1, 0};
}

static unsigned take_array(uint64_t bytes)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(bytes);
    return CUDA(cuArray3DCreate_v2)((CUarray *)&handle, &shape);
}

static void give_array(void)
{
    REQUIRE(cuArrayDestroy, handle);
}

static unsigned take_mipmap(uint64_t bytes)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = shape_of(bytes);
    return CUDA(cuMipmappedArrayCreate)((CUmipmappedArray *)&handle, &shape, 1);
}

static void give_mipmap(void)
{
    REQUIRE(cuMipmappedArrayDestroy, handle);
}

static unsigned take_async(uint64_t bytes)
{
    return CUDA(cuMemAllocAsync)(&address, bytes, NULL);
}

static unsigned take_from_own_pool(uint64_t bytes)
{
    if (!handle)
        REQUIRE(cuMemPoolCreate, (CUmemoryPool *)&handle, &on_gpu);
    return CUDA(cuMemAllocFromPoolAsync)(&address, bytes, handle, NULL);
}

static void give_async(void)
{
    REQUIRE(cuMemFreeAsync, address, NULL);
    REQUIRE(cuStreamSynchronize, NULL);
}

static unsigned take_per_thread(uint64_t bytes)
{
    return CUDA(cuMemAllocAsync_ptsz)(&address, bytes, NULL);
}

static void give_per_thread(void)
{
    REQUIRE(cuMemFreeAsync_ptsz, address, NULL);
    REQUIRE(cuStreamSynchronize_ptsz, NULL);
}

static unsigned take_by_graph(uint64_t bytes)
{
    CUgraph graph;
    CUgraphNode node;
    CUDA_MEM_ALLOC_NODE_PARAMS allocation = {.poolProps = on_gpu, .bytesize = bytes};
    REQUIRE(cuGraphCreate, &graph, 0);
    REQUIRE(cuGraphAddMemAllocNode, &node, graph, NULL, 0, &allocation);
    REQUIRE(cuGraphInstantiateWithFlags, (CUgraphExec *)&handle, graph, 0);
    address = allocation.dptr;
    return CUDA(cuGraphLaunch)(handle, NULL);
}

static void give_by_graph(void)
{
    give_async();
    REQUIRE(cuDeviceGraphMemTrim, 0);
}

static unsigned take_physical(uint64_t bytes)
{
    CUmemAllocationProp properties = {.type = on_gpu.allocType, .location = on_gpu.location};
    return CUDA(cuMemCreate)(&physical, bytes, &properties, 0);
}

static void give_physical(void)
{
    REQUIRE(cuMemRelease, physical);
}

static void *runtime_function(const char *name)
{
    static const char *const files[] = {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"};
    for (size_t i = 0; !handle && i < COUNT_OF(files); i++)
        handle = dlopen(files[i], RTLD_LAZY);
    if (!handle)
        probe_end(PROBE_SKIPPED, "no libcudart is on the library path");
    return dlsym(handle, name);
}

static unsigned take_by_runtime(uint64_t bytes)
{
    enum {
        RUNTIME_NEEDS_NEWER_DRIVER = 35
    };
    unsigned (*allocate)(CUdeviceptr *, size_t) = runtime_function("cudaMalloc");
    unsigned result = allocate(&address, bytes);
    if (result == RUNTIME_NEEDS_NEWER_DRIVER)
        probe_end(PROBE_SKIPPED, "the libcudart on the library path needs a newer driver");
    return result;
}

static void give_by_runtime(void)
{
    unsigned (*give)(CUdeviceptr) = runtime_function("cudaFree");
    probe_require(give(address), "cudaFree");
}

#define PATH(name, needs, take, give_back)                                                         \
    {                                                                                              \
        name, probe_try_path, REPORT_IT, needs, take, give_back                                    \
    }

const struct probe probe_paths[] = {
    PATH("cuMemAlloc by dlsym", NULL, take_plain, give_plain),
    PATH("by cuGetProcAddress", "cuGetProcAddress", take_looked_up, give_plain),
    PATH("by cuGetProcAddress_v2", "cuGetProcAddress_v2", take_looked_up_v2, give_plain),
    PATH("cudaMalloc", NULL, take_by_runtime, give_by_runtime),
    PATH("pitched", NULL, take_pitched, give_plain),
    PATH("managed", NULL, take_managed, give_plain),
    PATH("array", NULL, take_array, give_array),
    PATH("mipmap", NULL, take_mipmap, give_mipmap),
    PATH("default pool", "cuMemAllocAsync", take_async, give_async),
    PATH("own pool", "cuMemPoolCreate", take_from_own_pool, give_async),
    PATH("per-thread stream", "cuMemAllocAsync_ptsz", take_per_thread, give_per_thread),
    PATH("graph", "cuGraphAddMemAllocNode", take_by_graph, give_by_graph),
    PATH("cuMemCreate", "cuMemCreate", take_physical, give_physical),
};
const size_t probe_path_count = COUNT_OF(probe_paths);
