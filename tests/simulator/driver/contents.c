/* What device memory holds. Frameworks read scalars back, so small transfers are really made;
 * large ones move nothing, and cost nothing. */
#include "simulator/driver/sim.h"

#define TRANSFER_MAX (64 * KIB)
#define CHUNK ((uint64_t)4096)

struct chunk {
    struct entry entry;
    char bytes[CHUNK];
};

static struct table chunks;

static char *byte_at(uint64_t address)
{
    if (!sim_is_device_address(address))
        return (char *)address;
    struct chunk *chunk = table_find(&chunks, address / CHUNK);
    if (!chunk && !(chunk = table_create(&chunks, address / CHUNK, sizeof *chunk)))
        abort();
    return chunk->bytes + address % CHUNK;
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes)
{
    ENTER(CALL_CONTEXT);
    for (uint64_t part; bytes && bytes <= TRANSFER_MAX; bytes -= part, to += part, from += part) {
        part = min_u64(bytes, CHUNK - max_u64(to % CHUNK, from % CHUNK));
        memmove(byte_at(to), byte_at(from), part);
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return cuMemcpy(to, from, bytes);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return cuMemcpy((uintptr_t)to, from, bytes);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream)
{
    return cuMemcpy(to, (uintptr_t)from, bytes);
}

static CUresult fill(CUdeviceptr to, uint32_t pattern, uint64_t bytes)
{
    ENTER(CALL_CONTEXT);
    for (uint64_t i = 0; i < bytes && bytes <= TRANSFER_MAX; i++)
        *byte_at(to + i) = (char)(pattern >> i % 4 * 8);
    return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream)
{
    return fill(to, value * 0x01010101U, count);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream)
{
    return fill(to, value, 4 * count);
}

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr to, uint32_t value, unsigned flags)
{
    return fill(to, value, sizeof value);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count)
{
    return cuMemsetD8Async(to, value, count, NULL);
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count)
{
    return cuMemsetD32Async(to, value, count, NULL);
}
