/* Where drivers may go either way. Each probe says which, and fails only on a way that the
 * simulator lacks. Others of this kind are beside the beliefs that they qualify. */
#include <unistd.h>

#include "conformance/check.h"

enum {
    MANY = 256
};

static uint64_t note_each(const char *what, int64_t taken, uint64_t count)
{
    check_note(what, (uint64_t)taken / count);
    return (uint64_t)taken / count;
}

BELIEF(instantiating_a_graph_may_take_memory)
{
    check_start();
    CUstream stream;
    CUgraph graph;
    CUgraphExec executable;
    CUfunction kernel = check_kernel("", "");
    OK(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    check_launch(kernel, stream);
    OK(cuStreamBeginCapture_v2, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
    for (int i = 0; i < 8 * MANY; i++)
        check_launch(kernel, stream);
    OK(cuStreamEndCapture, stream, &graph);
    check_taken();
    OK(cuGraphInstantiateWithFlags, &executable, graph, 0);
    uint64_t each = note_each("bytes for a kernel node", check_taken(), (uint64_t)8 * MANY);
    OK(cuGraphLaunch, executable, stream);
    OK(cuStreamSynchronize, stream);
    EXPECT_BETWEEN(check_taken(), 0, PAGE);
    OK(cuGraphExecDestroy, executable);
    check_note("bytes given back", (uint64_t)-check_taken());
    check_way(!each, each < MIB, "greedy-graphs");
}

BELIEF(a_stream_may_take_memory)
{
    check_start();
    CUstream stream;
    for (int i = 0; i < MANY; i++)
        OK(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    uint64_t each = note_each("bytes for a stream", check_taken(), MANY);
    check_way(!each, each <= PAGE, "costly-streams");
}

BELIEF(a_kernels_code_may_take_memory)
{
    check_start();
    for (int i = 0; i < MANY; i++)
        check_launch(check_kernel("", ""), NULL);
    uint64_t each = note_each("bytes for a kernel", check_taken(), MANY);
    check_way(!each, each <= PAGE, "costly-kernels");
}

BELIEF(the_heap_is_made_when_its_limit_is_set_or_by_the_first_launch_that_uses_it)
{
    check_start();
    OK(cuCtxSetLimit, CU_LIMIT_MALLOC_HEAP_SIZE, 264 * MIB);
    int64_t at_once = check_taken();
    check_launch(check_kernel(".extern .func (.param .b64 block) malloc(.param .b64 size);",
                              ".param .b64 size;\n.param .b64 block;\nst.param.b64 [size], 8;\n"
                              "call (block), malloc, (size);"),
                 NULL);
    EXPECT_BETWEEN(at_once + check_taken(), 256 * MIB, 288 * MIB);
    check_way(at_once >= (int64_t)(256 * MIB), at_once <= (int64_t)PAGE, "lazy-heap");
}

BELIEF(a_pool_may_reuse_what_another_stream_has_freed_unseen)
{
    check_start();
    CUstream streams[2];
    CUdeviceptr address;
    for (int i = 0; i < 2; i++) {
        OK(cuStreamCreate, &streams[i], CU_STREAM_NON_BLOCKING);
        OK(cuMemAllocAsync, &address, 128 * MIB, streams[i]);
        OK(cuMemFreeAsync, address, streams[i]);
        usleep(20000);
    }
    check_way(check_reserved() == 256 * MIB, check_reserved() == 128 * MIB, "stream-reuse");
}

BELIEF(a_live_block_may_pin_its_chunk_of_a_pool)
{
    check_start();
    CUdeviceptr blocks[32];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        OK(cuMemAllocAsync, &blocks[i], 8 * MIB, NULL);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        if (i % 4)
            OK(cuMemFreeAsync, blocks[i], NULL);
    OK(cuStreamSynchronize, NULL);
    check_way(check_reserved() == 64 * MIB, check_reserved() <= 256 * MIB, "pinned-chunks");
}

BELIEF(synchronising_another_stream_may_spoil_a_capture)
{
    check_start();
    CUstream captured;
    CUstream other;
    CUgraph graph;
    OK(cuStreamCreate, &captured, CU_STREAM_NON_BLOCKING);
    OK(cuStreamCreate, &other, CU_STREAM_NON_BLOCKING);
    OK(cuStreamBeginCapture_v2, captured, CU_STREAM_CAPTURE_MODE_GLOBAL);
    CU(cuStreamSynchronize)(other);
    CUresult result = CU(cuStreamEndCapture)(captured, &graph);
    check_way(!result, result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "strict-capture");
}

BELIEF(kernels_may_reach_system_memory)
{
    int reaches;
    OK(cuInit, 0);
    OK(cuDeviceGetAttribute, &reaches, CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 0);
    check_way(reaches == 0, reaches == 1, "pageable");
}

static uint64_t microseconds_since(uint64_t start)
{
    return (clock_now() - start) / 1000;
}

BELIEF(calls_take_this_long)
{
    CUdeviceptr address;
    OK(cuInit, 0);
    uint64_t start = clock_now();
    check_start();
    check_note("CUDASIM_CONTEXT_US", microseconds_since(start));
    start = clock_now();
    OK(cuMemAlloc_v2, &address, 16 * MIB);
    check_note("CUDASIM_ALLOC_US", microseconds_since(start));
    start = clock_now();
    OK(cuMemFree_v2, address);
    check_note("CUDASIM_FREE_US", microseconds_since(start));
}
