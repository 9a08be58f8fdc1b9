/* Hooks for arrays and mipmaps. The descriptor gives a lower bound on the size; the driver's
 * padding shows afterwards, as overhead. */
#include "charge/claim.h"
#include "charge/overhead.h"

enum {
    MIPMAP_LEVELS_MAX = 32
};

static uint64_t bits_per_element(CUarray_format format, unsigned channels)
{
    switch (format) {
    case CU_AD_FORMAT_UNSIGNED_INT8:
    case CU_AD_FORMAT_SIGNED_INT8:
        return (uint64_t)8 * channels;
    case CU_AD_FORMAT_UNSIGNED_INT16:
    case CU_AD_FORMAT_SIGNED_INT16:
    case CU_AD_FORMAT_HALF:
        return (uint64_t)16 * channels;
    case CU_AD_FORMAT_UNSIGNED_INT32:
    case CU_AD_FORMAT_SIGNED_INT32:
    case CU_AD_FORMAT_FLOAT:
        return (uint64_t)32 * channels;
    case CU_AD_FORMAT_BC1_UNORM:
    case CU_AD_FORMAT_BC1_UNORM_SRGB:
    case CU_AD_FORMAT_BC4_UNORM:
    case CU_AD_FORMAT_BC4_SNORM:
        return 4;
    default:
        break;
    }
    /* The normalised formats run through 1, 2 and 4 channels, of 8 and then of 16 bits. */
    if (format >= CU_AD_FORMAT_UNORM_INT8X1 && format <= CU_AD_FORMAT_SNORM_INT16X4) {
        unsigned index = format - CU_AD_FORMAT_UNORM_INT8X1;
        return (uint64_t)8 << index % 3 << index / 3 % 2;
    }
    return 8; /* the other compressed formats, and the least for any video format */
}

static uint64_t size_of(CUDA_ARRAY3D_DESCRIPTOR shape, unsigned levels)
{
    if (shape.Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING) || !shape.Width)
        return 0;
    bool has_layers = shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP);
    uint64_t elements = 0;
    for (unsigned level = 0; level < min_u64(max_u64(levels, 1), MIPMAP_LEVELS_MAX); level++) {
        uint64_t width = shape.Width >> level;
        uint64_t height = shape.Height >> level;
        uint64_t depth = shape.Depth >> level;
        if (!width && !height && (!depth || has_layers))
            break;
        depth = max_u64(has_layers ? shape.Depth : depth, 1);
        elements =
            add_u64(elements, mul_u64(mul_u64(max_u64(width, 1), max_u64(height, 1)), depth));
    }
    return mul_u64(elements, bits_per_element(shape.Format, shape.NumChannels)) / 8;
}

struct array_claim {
    struct claim claim;
    struct watch watch;
};

static bool array_begin(struct array_claim *array, CUDA_ARRAY3D_DESCRIPTOR shape, unsigned levels)
{
    array->claim = claim_for(device_current(), LOG_KIND_ARRAY, size_of(shape, levels));
    watch_begin(&array->watch, array->claim.device, WATCH_CHANGE, 0);
    if (claim_begin(&array->claim))
        return true;
    watch_end(&array->watch, CUDA_ERROR_OUT_OF_MEMORY);
    return false;
}

static CUresult array_end(struct array_claim *array, CUresult result, const void *handle_at)
{
    uintptr_t handle;
    if (result == CUDA_SUCCESS) {
        memcpy(&handle, handle_at, sizeof handle);
        claim_keep(&array->claim, handle);
    } else {
        claim_drop(&array->claim, result);
    }
    watch_end(&array->watch, result);
    return result;
}

/* For either version of the descriptor, which may be null. */
#define SHAPE_OF_FLAT(flat)                                                                        \
    ((flat) ? (CUDA_ARRAY3D_DESCRIPTOR){(flat)->Width, (flat)->Height, 0, (flat)->Format,          \
                                        (flat)->NumChannels, 0}                                    \
            : (CUDA_ARRAY3D_DESCRIPTOR){0})

CUresult hook_cuArrayCreate(CUarray *handle, const CUDA_ARRAY_DESCRIPTOR_v1 *flat)
{
    struct array_claim array;
    if (!array_begin(&array, SHAPE_OF_FLAT(flat), 1))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return array_end(&array, driver.cuArrayCreate(handle, flat), handle);
}

CUresult hook_cuArrayCreate_v2(CUarray *handle, const CUDA_ARRAY_DESCRIPTOR *flat)
{
    struct array_claim array;
    if (!array_begin(&array, SHAPE_OF_FLAT(flat), 1))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return array_end(&array, driver.cuArrayCreate_v2(handle, flat), handle);
}

CUresult hook_cuArray3DCreate(CUarray *handle, const CUDA_ARRAY3D_DESCRIPTOR_v1 *old)
{
    CUDA_ARRAY3D_DESCRIPTOR shape = {0};
    if (old)
        shape = (CUDA_ARRAY3D_DESCRIPTOR){old->Width,  old->Height,      old->Depth,
                                          old->Format, old->NumChannels, old->Flags};
    struct array_claim array;
    if (!array_begin(&array, shape, 1))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return array_end(&array, driver.cuArray3DCreate(handle, old), handle);
}

CUresult hook_cuArray3DCreate_v2(CUarray *handle, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    struct array_claim array;
    if (!array_begin(&array, shape ? *shape : (CUDA_ARRAY3D_DESCRIPTOR){0}, 1))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return array_end(&array, driver.cuArray3DCreate_v2(handle, shape), handle);
}

CUresult hook_cuMipmappedArrayCreate(CUmipmappedArray *handle, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                     unsigned levels)
{
    struct array_claim array;
    if (!array_begin(&array, shape ? *shape : (CUDA_ARRAY3D_DESCRIPTOR){0}, levels))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return array_end(&array, driver.cuMipmappedArrayCreate(handle, shape, levels), handle);
}

static struct release destroy_begin(struct watch *watch, const void *handle)
{
    account_lock();
    const struct block *block = table_find(ledger_blocks(LEDGER_ARRAYS), (uintptr_t)handle);
    struct device *device = block ? device_at(block->gpu) : NULL;
    account_unlock();
    watch_begin(watch, device, WATCH_CHANGE, 0);
    return release_begin(LEDGER_ARRAYS, (uintptr_t)handle);
}

CUresult hook_cuArrayDestroy(CUarray handle)
{
    struct watch watch;
    struct release release = destroy_begin(&watch, handle);
    CUresult result = release_end(release, driver.cuArrayDestroy(handle));
    watch_end(&watch, result);
    return result;
}

CUresult hook_cuMipmappedArrayDestroy(CUmipmappedArray handle)
{
    struct watch watch;
    struct release release = destroy_begin(&watch, handle);
    CUresult result = release_end(release, driver.cuMipmappedArrayDestroy(handle));
    watch_end(&watch, result);
    return result;
}
