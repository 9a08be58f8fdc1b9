/* Beliefs about linear memory, arrays and physical memory. */
#include <pthread.h>
#include <stdlib.h>

#include "conformance/check.h"

BELIEF(a_large_block_takes_whole_pages)
{
    check_start();
    CUdeviceptr address;
    OK(cuMemAlloc_v2, &address, 64 * MIB + 1);
    EXPECT(check_taken(), 66 * MIB);
    EXPECT(address % PAGE, 0);
    OK(cuMemFree_v2, address);
    EXPECT(-check_taken(), 66 * MIB);
}

BELIEF(a_block_just_over_1_mib_may_share_its_page)
{
    check_start();
    CUdeviceptr large;
    CUdeviceptr small;
    OK(cuMemAlloc_v2, &large, MIB + 1);
    OK(cuMemAlloc_v2, &small, 1);
    check_way(large / PAGE != small / PAGE, true, "wide-sharing");
}

BELIEF(small_blocks_share_a_page_in_steps_of_512_bytes)
{
    check_start();
    CUdeviceptr first;
    CUdeviceptr second;
    OK(cuMemAlloc_v2, &first, 1);
    EXPECT(check_taken(), PAGE);
    OK(cuMemAlloc_v2, &second, 1);
    EXPECT(check_taken(), 0);
    EXPECT(second - first, 512);
    OK(cuMemFree_v2, first);
    EXPECT(check_taken(), 0);
    OK(cuMemFree_v2, second);
    EXPECT(-check_taken(), PAGE);
}

BELIEF(a_small_block_of_any_size_uses_a_gap_before_a_new_page)
{
    check_start();
    CUdeviceptr address;
    OK(cuMemAlloc_v2, &address, MIB);
    OK(cuMemAlloc_v2, &address, 300 * KIB);
    OK(cuMemAlloc_v2, &address, 700);
    EXPECT(check_taken(), PAGE);
}

BELIEF(bad_requests_get_these_errors)
{
    CUdeviceptr address;
    EXPECT(CU(cuMemAlloc_v2)(&address, MIB), CUDA_ERROR_NOT_INITIALIZED);
    OK(cuInit, 0);
    EXPECT(CU(cuMemAlloc_v2)(&address, MIB), CUDA_ERROR_INVALID_CONTEXT);
    check_start();
    EXPECT(CU(cuMemAlloc_v2)(&address, 0), CUDA_ERROR_INVALID_VALUE);
    EXPECT(CU(cuMemAlloc_v2)(&address, 4096 * GIB), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemAlloc_v2, &address, 4 * MIB);
    EXPECT(CU(cuMemFree_v2)(address + 512), CUDA_ERROR_INVALID_VALUE);
}

static void *free_with_no_context(void *address)
{
    OK(cuMemFree_v2, *(CUdeviceptr *)address);
    return NULL;
}

BELIEF(any_thread_may_free_a_block)
{
    check_start();
    CUdeviceptr address;
    pthread_t thread;
    OK(cuMemAlloc_v2, &address, 8 * MIB);
    pthread_create(&thread, NULL, free_with_no_context, &address);
    pthread_join(thread, NULL);
    EXPECT(check_taken(), 0);
}

BELIEF(a_pitch_is_the_width_rounded_to_the_texture_alignment)
{
    check_start();
    int alignment;
    CUdeviceptr address;
    size_t pitch;
    OK(cuDeviceGetAttribute, &alignment, CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT, 0);
    OK(cuMemAllocPitch_v2, &address, &pitch, 4100, 4096, 4);
    EXPECT(pitch, round_up(4100, (uint64_t)alignment));
    EXPECT(check_taken(), round_up(pitch * 4096, PAGE));
}

BELIEF(an_array_takes_at_least_its_descriptors_size)
{
    check_start();
    CUarray array;
    OK(cuArray3DCreate_v2, &array,
       &(CUDA_ARRAY3D_DESCRIPTOR){4001, 4001, 0, CU_AD_FORMAT_FLOAT, 1, 0});
    int64_t taken = check_taken();
    EXPECT_BETWEEN(taken, round_up((uint64_t)4001 * 4001 * 4, PAGE), 72 * MIB);
    OK(cuArrayDestroy, array);
    EXPECT(-check_taken(), taken);
}

BELIEF(a_deferred_array_takes_nothing)
{
    check_start();
    CUarray array;
    OK(cuArray3DCreate_v2, &array,
       &(CUDA_ARRAY3D_DESCRIPTOR){4096, 4096, 0, CU_AD_FORMAT_FLOAT, 1,
                                  CUDA_ARRAY3D_DEFERRED_MAPPING});
    EXPECT_BETWEEN(check_taken(), 0, PAGE);
}

BELIEF(pinned_host_memory_takes_next_to_nothing_of_the_card)
{
    check_start();
    void *address;
    OK(cuMemHostAlloc, &address, 64 * MIB, 0);
    EXPECT_BETWEEN(check_taken(), 0, PAGE);
}

static CUmemGenericAllocationHandle create(uint64_t bytes)
{
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties = {.type = check_on_gpu.allocType,
                                      .location = check_on_gpu.location};
    OK(cuMemCreate, &handle, bytes, &properties, 0);
    return handle;
}

BELIEF(physical_memory_needs_no_context)
{
    OK(cuInit, 0);
    EXPECT(create(PAGE) != 0, true);
}

BELIEF(physical_memory_lives_while_a_handle_or_mapping_does)
{
    check_start();
    CUdeviceptr address;
    CUmemGenericAllocationHandle again;
    OK(cuMemAddressReserve, &address, 128 * MIB, 0, 0, 0);
    CUmemGenericAllocationHandle first = create(64 * MIB);
    CUmemGenericAllocationHandle second = create(64 * MIB);
    EXPECT(check_taken(), 128 * MIB);
    OK(cuMemMap, address, 64 * MIB, 0, first, 0);
    OK(cuMemMap, address + 64 * MIB, 64 * MIB, 0, second, 0);
    OK(cuMemRetainAllocationHandle, &again, (void *)(address + PAGE));
    EXPECT(again, first);
    OK(cuMemRelease, first);
    OK(cuMemRelease, second);
    EXPECT(check_taken(), 0);
    OK(cuMemUnmap, address, 128 * MIB);
    EXPECT(-check_taken(), 64 * MIB);
    OK(cuMemRelease, again);
    EXPECT(-check_taken(), 64 * MIB);
}

BELIEF(a_context_takes_its_blocks_with_it_but_not_pools_or_physical_memory)
{
    check_start();
    CUcontext context;
    CUdeviceptr address;
    OK(cuCtxCreate_v2, &context, 0, 0);
    OK(cuMemAlloc_v2, &address, 256 * MIB);
    OK(cuMemAllocAsync, &address, 64 * MIB, NULL);
    create(32 * MIB);
    OK(cuCtxDestroy_v2, context);
    EXPECT_BETWEEN(check_taken(), 96 * MIB, 104 * MIB);
}
