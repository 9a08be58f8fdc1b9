/* Each family of calls, as a way to take memory and give it back. A give_back that fails must be
 * safe to repeat. */
#include "e2e/programs/stress/stress.h"

static CUstream any_stream(struct worker *worker, const struct holding *holding)
{
    return worker->streams[holding->device][pick(worker, STREAMS)];
}

static CUmemPoolProps on_device(const struct holding *holding)
{
    return (CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = {CU_MEM_LOCATION_TYPE_DEVICE, holding->device}};
}

#define CALL_OF(name, ...)                                                                         \
    static CUresult name(struct worker *worker, struct holding *holding)                           \
    {                                                                                              \
        (void)worker;                                                                              \
        return __VA_ARGS__;                                                                        \
    }

CALL_OF(take_plain, cuMemAlloc_v2(&holding->address, holding->bytes))
CALL_OF(take_pitched,
        cuMemAllocPitch_v2(&holding->address, &(size_t){0}, 1000, holding->bytes / 1024 + 1, 4))
CALL_OF(take_managed, cuMemAllocManaged(&holding->address, holding->bytes, CU_MEM_ATTACH_GLOBAL))
CALL_OF(give_plain, cuMemFree_v2(holding->address))
CALL_OF(take_array, cuArrayCreate_v2((CUarray *)&holding->handle,
                                     &(CUDA_ARRAY_DESCRIPTOR){255, holding->bytes / 1024 + 1,
                                                              CU_AD_FORMAT_FLOAT, 1}))
CALL_OF(give_array, cuArrayDestroy(holding->handle))
CALL_OF(take_pooled,
        cuMemAllocAsync(&holding->address, holding->bytes, any_stream(worker, holding)))
CALL_OF(take_per_thread, cuMemAllocAsync_ptsz(&holding->address, holding->bytes, NULL))
CALL_OF(take_own_pool,
        cuMemAllocFromPoolAsync(&holding->address, holding->bytes, worker->pools[holding->device],
                                any_stream(worker, holding)))
CALL_OF(give_async, cuMemFreeAsync(holding->address, any_stream(worker, holding)))
CALL_OF(give_per_thread, cuMemFreeAsync_ptsz(holding->address, NULL))
CALL_OF(take_pinned, cuMemHostAlloc(&holding->handle, holding->bytes, 0))
CALL_OF(give_pinned, cuMemFreeHost(holding->handle))
CALL_OF(give_module, cuModuleUnload(holding->handle))
CALL_OF(give_library, cuLibraryUnload(holding->handle))
CALL_OF(take_stream, cuStreamCreate((CUstream *)&holding->handle, CU_STREAM_NON_BLOCKING))
CALL_OF(give_stream, cuStreamDestroy_v2(holding->handle))
CALL_OF(give_context, cuCtxDestroy_v2(holding->handle))

static CUresult take_physical(struct worker *worker, struct holding *holding)
{
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = on_device(holding).location};
    holding->bytes = round_up(holding->bytes, 2 * MIB);
    CUresult result = cuMemCreate(&handle, holding->bytes, &properties, 0);
    if (result != CUDA_SUCCESS)
        return result;
    OK(cuMemAddressReserve(&holding->address, holding->bytes, 0, 0, 0));
    OK(cuMemMap(holding->address, holding->bytes, 0, handle, 0));
    OK(cuMemRelease(handle));
    if (pick(worker, 2))
        OK(cuMemRetainAllocationHandle((CUmemGenericAllocationHandle *)&holding->handle,
                                       (void *)(holding->address + 1)));
    return result;
}

static CUresult give_physical(struct worker *worker, struct holding *holding)
{
    (void)worker;
    CUresult result =
        holding->address ? cuMemUnmap(holding->address, holding->bytes) : CUDA_SUCCESS;
    if (result != CUDA_SUCCESS)
        return result;
    holding->address = 0;
    return holding->handle ? cuMemRelease((uintptr_t)holding->handle) : result;
}

/* Half of it passes within the graph, and the rest outlives it. */
static CUresult take_by_graph(struct worker *worker, struct holding *holding)
{
    CUgraph graph;
    CUgraphNode node;
    CUgraphExec executable;
    CUDA_MEM_ALLOC_NODE_PARAMS kept = {.poolProps = on_device(holding),
                                       .bytesize = holding->bytes / 2 + 1};
    CUDA_MEM_ALLOC_NODE_PARAMS passing = kept;
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &kept));
    OK(cuGraphAddMemAllocNode(&node, graph, NULL, 0, &passing));
    OK(cuGraphAddMemFreeNode(&node, graph, NULL, 0, passing.dptr));
    CUresult result = cuGraphInstantiateWithFlags(&executable, graph, 0);
    if (result == CUDA_SUCCESS) {
        result = cuGraphLaunch(executable, any_stream(worker, holding));
        OK(cuGraphExecDestroy(executable));
    }
    OK(cuGraphDestroy(graph));
    holding->address = kept.dptr;
    return result;
}

#define CODE_OF(holding, text)                                                                     \
    char text[128];                                                                                \
    snprintf(text, sizeof text, ".version 6.0\n.global .b8 table[%llu];\n.entry kernel() {}",      \
             (unsigned long long)(holding)->bytes)

static CUresult take_module(struct worker *worker, struct holding *holding)
{
    (void)worker;
    CODE_OF(holding, text);
    return cuModuleLoadData((CUmodule *)&holding->handle, text);
}

/* A library is loaded at its kernel's first launch. */
static CUresult take_by_launch(struct worker *worker, struct holding *holding)
{
    CODE_OF(holding, text);
    CUkernel kernel;
    CUresult result =
        cuLibraryLoadData((CUlibrary *)&holding->handle, text, NULL, NULL, 0, NULL, NULL, 0);
    if (result != CUDA_SUCCESS)
        return result;
    OK(cuLibraryGetKernel(&kernel, holding->handle, "kernel"));
    result = cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, any_stream(worker, holding),
                            NULL, NULL);
    cudasim_fail_next(CUDA_SUCCESS);
    if (result == CUDA_SUCCESS) /* even if that one has passed the limit */
        OK(cuLaunchKernel((CUfunction)kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
    else
        OK(cuLibraryUnload(holding->handle));
    return result;
}

/* With a block in it that is never freed by name. */
static CUresult take_context(struct worker *worker, struct holding *holding)
{
    CUresult result = cuCtxCreate_v2((CUcontext *)&holding->handle, 0, holding->device);
    if (result == CUDA_SUCCESS) {
        worker->refusals[holding->device] +=
            take_plain(worker, holding) == CUDA_ERROR_OUT_OF_MEMORY;
        OK(cuCtxPopCurrent_v2(NULL));
    }
    return result;
}

const struct family families[] = {
    {take_plain, give_plain, false, false},   {take_plain, give_async, false, false},
    {take_pitched, give_plain, false, false}, {take_managed, give_plain, false, false},
    {take_array, give_array, false, false},   {take_pooled, give_async, true, false},
    {take_pooled, give_plain, true, false},   {take_per_thread, give_per_thread, true, false},
    {take_own_pool, give_async, true, false}, {take_physical, give_physical, false, false},
    {take_by_graph, give_async, true, false}, {take_pinned, give_pinned, false, false},
    {take_module, give_module, false, false}, {take_by_launch, give_library, false, true},
    {take_stream, give_stream, false, false}, {take_context, give_context, false, true},
};
const size_t family_count = COUNT_OF(families);
