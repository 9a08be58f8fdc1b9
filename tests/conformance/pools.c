/* Beliefs about stream-ordered pools, graphs and capture. */
#include <pthread.h>

#include "conformance/check.h"

static uint64_t reserved_for_graphs(void)
{
    uint64_t bytes;
    OK(cuDeviceGetGraphMemAttribute, 0, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &bytes);
    return bytes;
}

BELIEF(a_pool_grows_within_the_call_in_steps_that_are_a_power_of_two)
{
    check_start();
    CUdeviceptr address;
    OK(cuMemAllocAsync, &address, 1, NULL);
    uint64_t step = check_reserved();
    check_note("the step", step);
    EXPECT(__builtin_popcountll(step), 1);
    EXPECT(check_taken(), step);
    OK(cuMemAllocAsync, &address, 3 * step + 1, NULL);
    EXPECT_BETWEEN(check_reserved(), 4 * step, 5 * step);
}

BELIEF(a_pool_shrinks_at_a_synchronisation_down_to_its_threshold)
{
    check_start();
    CUmemoryPool pool;
    CUdeviceptr address;
    uint64_t threshold = 64 * MIB;
    OK(cuDeviceGetDefaultMemPool, &pool, 0);
    OK(cuMemPoolSetAttribute, pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold);
    OK(cuMemAllocAsync, &address, 256 * MIB, NULL);
    OK(cuMemFreeAsync, address, NULL);
    EXPECT(check_reserved(), 256 * MIB);
    OK(cuStreamSynchronize, NULL);
    EXPECT(check_reserved(), threshold);
    OK(cuMemPoolTrimTo, pool, 0);
    EXPECT(check_reserved(), 0);
}

BELIEF(an_async_free_serves_only_its_own_stream_until_the_stream_gets_there)
{
    check_start();
    CUmemoryPool pool;
    CUdeviceptr address;
    CUstream other;
    volatile uint32_t *gate;
    OK(cuDeviceGetDefaultMemPool, &pool, 0);
    OK(cuStreamCreate, &other, CU_STREAM_NON_BLOCKING);
    CUstream held = check_held_stream(&gate);
    for (int round = 0; round < 2; round++) {
        OK(cuMemAllocAsync, &address, 128 * MIB, held);
        OK(cuMemFreeAsync, address, held);
    }
    OK(cuMemPoolTrimTo, pool, 0);
    uint64_t before_other = check_reserved();
    OK(cuMemAllocAsync, &address, 128 * MIB, other);
    uint64_t after_other = check_reserved();
    *gate = 1;
    EXPECT(before_other, 128 * MIB);
    EXPECT(after_other, 256 * MIB);
}

BELIEF(a_plain_block_freed_on_a_stream_is_gone_when_an_event_after_it_is_reached_or_synchronised)
{
    check_start();
    CUdeviceptr address;
    CUevent event;
    volatile uint32_t *gate;
    OK(cuMemAlloc_v2, &address, 128 * MIB);
    OK(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING);
    CUstream held = check_held_stream(&gate);
    check_taken();
    OK(cuMemFreeAsync, address, held);
    OK(cuEventRecord, event, held);
    int64_t early = check_taken();
    *gate = 1;
    while (CU(cuEventQuery)(event) == CUDA_ERROR_NOT_READY)
        continue;
    uint64_t at_query = (uint64_t)-check_taken();
    OK(cuEventSynchronize, event);
    EXPECT(early, 0);
    EXPECT(at_query - (uint64_t)check_taken(), 128 * MIB);
    check_way(at_query == 128 * MIB, at_query == 0, "late-frees");
}

BELIEF(a_plain_free_accepts_a_pools_block)
{
    check_start();
    CUdeviceptr address;
    OK(cuMemAllocAsync, &address, 64 * MIB, NULL);
    OK(cuMemFree_v2, address);
    OK(cuStreamSynchronize, NULL);
    EXPECT(check_reserved(), 0);
}

BELIEF(a_destroyed_pool_lives_until_its_last_block_is_freed)
{
    check_start();
    CUmemoryPool pool;
    CUdeviceptr address;
    OK(cuMemPoolCreate, &pool, &check_on_gpu);
    OK(cuMemAllocFromPoolAsync, &address, 64 * MIB, pool, NULL);
    OK(cuMemPoolDestroy, pool);
    EXPECT(check_taken(), 64 * MIB);
    OK(cuMemFreeAsync, address, NULL);
    OK(cuStreamSynchronize, NULL);
    EXPECT(-check_taken(), 64 * MIB);
}

BELIEF(a_graph_takes_memory_at_launch_and_keeps_it_until_trimmed)
{
    check_start();
    CUstream stream;
    CUdeviceptr first;
    CUdeviceptr second;
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    OK(cuMemAllocAsync, &first, 128 * MIB, stream);
    OK(cuMemFreeAsync, first, stream);
    OK(cuMemAllocAsync, &second, 128 * MIB, stream);
    OK(cuMemFreeAsync, second, stream);
    OK(cuStreamEndCapture, stream, &graph);
    OK(cuGraphInstantiateWithFlags, &executable, graph, 0);
    EXPECT(second, first);
    EXPECT(reserved_for_graphs() + check_reserved(), 0);
    OK(cuGraphLaunch, executable, stream);
    EXPECT(reserved_for_graphs(), 128 * MIB);
    OK(cuStreamSynchronize, stream);
    EXPECT(reserved_for_graphs(), 128 * MIB);
    OK(cuDeviceGraphMemTrim, 0);
    EXPECT(reserved_for_graphs(), 0);
}

static void *query_relaxed(void *context)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUmemoryPool pool;
    OK(cuCtxSetCurrent, context);
    OK(cuThreadExchangeStreamCaptureMode, &mode);
    OK(cuDeviceGetMemPool, &pool, 0);
    OK(cuMemPoolTrimTo, pool, 0);
    OK(cuDeviceGraphMemTrim, 0);
    EXPECT(check_reserved() + reserved_for_graphs(), 0);
    return NULL;
}

BELIEF(queries_and_trims_in_relaxed_mode_leave_a_capture_alone)
{
    CUcontext context = check_start();
    CUstream stream;
    CUgraph graph;
    pthread_t thread;
    OK(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    pthread_create(&thread, NULL, query_relaxed, context);
    pthread_join(thread, NULL);
    OK(cuStreamEndCapture, stream, &graph);
}

BELIEF(a_pool_query_in_the_usual_mode_spoils_a_capture)
{
    check_start();
    CUmemoryPool pool;
    CUstream stream;
    CUgraph graph;
    uint64_t bytes;
    OK(cuDeviceGetDefaultMemPool, &pool, 0);
    OK(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CU(cuMemPoolGetAttribute)(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
    EXPECT(CU(cuStreamEndCapture)(stream, &graph), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}
