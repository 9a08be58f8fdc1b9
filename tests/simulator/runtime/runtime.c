/* A stand-in for libcudart, since NVIDIA's needs private tables that the simulated driver lacks.
 * It reaches the driver as the real one does: dlopen, dlsym for cuGetProcAddress, and that for the
 * rest. RUNTIME_VERSION says which release it stands for. Each kernel is loaded at its first
 * launch, as a library of its own. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

#include "core/base/table.h"
#include "simulator/card.h"
#include "simulator/runtime/runtime_abi.h"

enum {
    ERROR_INSUFFICIENT_DRIVER = 35,
};

struct extent {
    unsigned x, y, z;
};

struct launch_shape {
    struct extent grid;
    struct extent block;
    size_t shared;
    CUstream stream;
};

static __typeof__(cuGetProcAddress) *look_up;
static CUresult start_result = ERROR_INSUFFICIENT_DRIVER;
static CUcontext _Atomic primaries[CARD_MAX];
static _Thread_local CUresult last_error;
static _Thread_local struct launch_shape next_shape;

static void *find(void *_Atomic *cache, const char *name)
{
    if (!*cache) {
        char family[64];
        void *function = NULL;
        snprintf(family, sizeof family, "%.*s", (int)strcspn(name, "_"), name);
        look_up(family, &function, RUNTIME_VERSION, 0);
        *cache = function;
    }
    return *cache;
}

#define DRIVER(name)                                                                               \
    __extension__({                                                                                \
        static void *_Atomic cache;                                                                \
        (__typeof__(name) *)find(&cache, #name);                                                   \
    })

#if RUNTIME_VERSION >= 12000
static __typeof__(cuGetProcAddress_v2) *look_up_v2;
static CUresult look_up_by_v2(const char *name, void **function, int version, cuuint64_t flags)
{
    return look_up_v2(name, function, version, flags, NULL);
}
#endif

static void start_once(void)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    void *probe;
#if RUNTIME_VERSION >= 12000
    if (!driver || !(look_up_v2 = dlsym(driver, "cuGetProcAddress_v2")))
        return;
    look_up = look_up_by_v2;
    look_up("cuGetProcAddress", (void **)&look_up_v2, RUNTIME_VERSION, 0);
#else
    if (!driver || !(look_up = dlsym(driver, "cuGetProcAddress")))
        return;
    look_up("cuGetProcAddress", (void **)&look_up, RUNTIME_VERSION, 0);
#endif
    look_up("", &probe, RUNTIME_VERSION, 0);
    start_result = DRIVER(cuInit)(0);
}

static CUresult start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_once);
    return start_result;
}

static CUresult use_device(int device)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (device < 0 || device >= CARD_MAX)
        return CUDA_ERROR_INVALID_DEVICE;
    pthread_mutex_lock(&lock);
    CUcontext context = primaries[device];
    CUresult result = context ? CUDA_SUCCESS : DRIVER(cuDevicePrimaryCtxRetain)(&context, device);
    primaries[device] = context;
    pthread_mutex_unlock(&lock);
    return result ? result : DRIVER(cuCtxSetCurrent)(context);
}

static int current_device(void)
{
    CUdevice device;
    return DRIVER(cuCtxGetDevice)(&device) == CUDA_SUCCESS ? device : -1;
}

static CUresult with_context(void)
{
    return start() ? start() : current_device() < 0 ? use_device(0) : CUDA_SUCCESS;
}

/* The two APIs number the errors that matter here alike. */
static CUresult noted(CUresult result)
{
    if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY)
        last_error = result;
    return result;
}

#define DEFINE(ready, name, parameters, ...)                                                       \
    EXPORTED CUresult name parameters;                                                             \
    CUresult name parameters                                                                       \
    {                                                                                              \
        CUresult before = ready;                                                                   \
        return noted(before ? before : (CUresult)(__VA_ARGS__));                                   \
    }
#define IN_CONTEXT(...) DEFINE(with_context(), __VA_ARGS__)
#define STARTED(...) DEFINE(start(), __VA_ARGS__)
#define ALWAYS(...) DEFINE(CUDA_SUCCESS, __VA_ARGS__)

static CUresult describe(cudaDeviceProp *out, int device)
{
    *out = (cudaDeviceProp){0};
    int shared[4];
    const struct {
        int *field;
        CUdevice_attribute attribute;
    } fields[] = {
        {&shared[0], CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK},
        {&shared[1], CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR},
        {&shared[2], CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT},
        {&shared[3], CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN},
        {&out->regsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK},
        {&out->warpSize, CU_DEVICE_ATTRIBUTE_WARP_SIZE},
        {&out->maxThreadsPerBlock, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK},
        {&out->maxThreadsDim[0], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X},
        {&out->maxThreadsDim[1], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y},
        {&out->maxThreadsDim[2], CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z},
        {&out->maxGridSize[0], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X},
        {&out->maxGridSize[1], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y},
        {&out->maxGridSize[2], CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z},
        {&out->clockRate, CU_DEVICE_ATTRIBUTE_CLOCK_RATE},
        {&out->major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR},
        {&out->multiProcessorCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT},
        {&out->pciBusID, CU_DEVICE_ATTRIBUTE_PCI_BUS_ID},
        {&out->unifiedAddressing, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING},
        {&out->maxThreadsPerMultiProcessor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR},
        {&out->regsPerMultiprocessor, CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR},
    };
    CUresult result = DRIVER(cuDeviceTotalMem_v2)(&out->totalGlobalMem, device);
    if (result != CUDA_SUCCESS)
        return result;
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        DRIVER(cuDeviceGetAttribute)(fields[i].field, fields[i].attribute, device);
    out->sharedMemPerBlock = (size_t)shared[0];
    out->sharedMemPerMultiprocessor = (size_t)shared[1];
    out->textureAlignment = (size_t)shared[2];
    out->sharedMemPerBlockOptin = (size_t)shared[3];
    DRIVER(cuDeviceGetUuid_v2)((CUuuid *)out->uuid, device);
    return DRIVER(cuDeviceGetName)(out->name, sizeof out->name, device);
}

static CUresult reset_device(void)
{
    int device = current_device() < 0 ? 0 : current_device();
    primaries[device] = NULL;
    return DRIVER(cuDevicePrimaryCtxReset_v2)(device);
}

static CUresult find_entry(const char *name, void **function, int version, cuuint64_t flags,
                           int *status)
{
    CUresult result = look_up(name, function, version, flags);
    if (status)
        *status = *function == NULL;
    return result;
}

struct kernel {
    struct entry entry; /* the key is the address of its stub on the host */
    CUkernel handle;
};

static CUresult find_kernel(CUkernel *handle, const void *stub)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct table kernels;
    CUlibrary library;
    CUresult result = CUDA_SUCCESS;
    pthread_mutex_lock(&lock);
    struct kernel *kernel = table_obtain(&kernels, (uintptr_t)stub, sizeof *kernel);
    if (!kernel->handle &&
        !(result = DRIVER(cuLibraryLoadData)(&library, "", NULL, NULL, 0, NULL, NULL, 0)))
        result = DRIVER(cuLibraryGetKernel)(&kernel->handle, library, "kernel");
    *handle = kernel->handle;
    pthread_mutex_unlock(&lock);
    return result;
}

static CUresult launch(const void *stub, struct launch_shape shape, void **arguments)
{
    CUkernel kernel;
    CUresult result = find_kernel(&kernel, stub);
    return result
               ? result
               : DRIVER(cuLaunchKernel)((CUfunction)kernel, shape.grid.x, shape.grid.y,
                                        shape.grid.z, shape.block.x, shape.block.y, shape.block.z,
                                        (unsigned)shape.shared, shape.stream, arguments, NULL);
}

/* The stream's handle stands for the capture's number. */
static CUresult describe_capture(CUstream stream, CUstreamCaptureStatus *status, uint64_t *id)
{
    if (id)
        *id = (uintptr_t)stream;
    return DRIVER(cuStreamIsCapturing)(stream, status);
}

/* Frameworks ask this of host memory, to see whether it is pinned. They are told that it is not,
 * which costs them only a copy. */
STARTED(cudaPointerGetAttributes, (cudaPointerAttributes * out, void *address),
        (*out = (cudaPointerAttributes){.device = -2, .hostPointer = address}, 0))
STARTED(cudaGetDriverEntryPointByVersion,
        (const char *name, void **function, unsigned version, cuuint64_t flags, int *status),
        find_entry(name, function, (int)version, flags, status))
STARTED(cudaGetDeviceCount, (int *count), DRIVER(cuDeviceGetCount)(count))
STARTED(cudaGetDevice, (int *device), (*device = current_device() < 0 ? 0 : current_device(), 0))
STARTED(cudaSetDevice, (int device), use_device(device))
STARTED(cudaDeviceReset, (void), reset_device())
STARTED(cudaDriverGetVersion, (int *version), DRIVER(cuDriverGetVersion)(version))
STARTED(cudaGetDeviceProperties, (cudaDeviceProp * out, int device), describe(out, device))
STARTED(cudaGetDeviceProperties_v2, (cudaDeviceProp * out, int device), describe(out, device))
STARTED(cudaDeviceGetAttribute, (int *value, unsigned attribute, int device),
        DRIVER(cuDeviceGetAttribute)(value, attribute, device))
STARTED(cudaDeviceGetPCIBusId, (char *id, int room, int device),
        DRIVER(cuDeviceGetPCIBusId)(id, room, device))
STARTED(cudaDeviceCanAccessPeer, (int *can, int device, int peer),
        DRIVER(cuDeviceCanAccessPeer)(can, device, peer))
STARTED(cudaDeviceGetDefaultMemPool, (CUmemoryPool * pool, int device),
        DRIVER(cuDeviceGetDefaultMemPool)(pool, device))
STARTED(cudaGetDriverEntryPoint, (const char *name, void **function, cuuint64_t flags),
        look_up(name, function, RUNTIME_VERSION, flags))
STARTED(cudaThreadExchangeStreamCaptureMode, (CUstreamCaptureMode * mode),
        DRIVER(cuThreadExchangeStreamCaptureMode)(mode))
ALWAYS(cudaRuntimeGetVersion, (int *version), (*version = RUNTIME_VERSION, 0))
ALWAYS(cudaPeekAtLastError, (void), last_error)
ALWAYS(cudaDeviceGetStreamPriorityRange, (int *least, int *greatest),
       (*least = 0, *greatest = -1, 0))
ALWAYS(cudaEventElapsedTime, (float *milliseconds), (*milliseconds = 0, 0))
ALWAYS(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags, (int *blocks), (*blocks = 2, 0))

IN_CONTEXT(cudaMalloc, (CUdeviceptr * address, size_t bytes),
           bytes ? DRIVER(cuMemAlloc_v2)(address, bytes) : (*address = 0))
IN_CONTEXT(cudaFree, (CUdeviceptr address), DRIVER(cuMemFree_v2)(address))
IN_CONTEXT(cudaMemGetInfo, (size_t * free_bytes, size_t *total),
           DRIVER(cuMemGetInfo_v2)(free_bytes, total))
IN_CONTEXT(cudaMallocAsync, (CUdeviceptr * address, size_t bytes, CUstream stream),
           DRIVER(cuMemAllocAsync)(address, bytes, stream))
IN_CONTEXT(cudaFreeAsync, (CUdeviceptr address, CUstream stream),
           DRIVER(cuMemFreeAsync)(address, stream))
IN_CONTEXT(cudaMemPoolGetAttribute, (CUmemoryPool pool, unsigned attribute, void *value),
           DRIVER(cuMemPoolGetAttribute)(pool, attribute, value))
IN_CONTEXT(cudaMemPoolSetAttribute, (CUmemoryPool pool, unsigned attribute, void *value),
           DRIVER(cuMemPoolSetAttribute)(pool, attribute, value))
IN_CONTEXT(cudaMemPoolTrimTo, (CUmemoryPool pool, size_t keep), DRIVER(cuMemPoolTrimTo)(pool, keep))
IN_CONTEXT(cudaHostAlloc, (void **address, size_t bytes, unsigned flags),
           DRIVER(cuMemHostAlloc)(address, bytes, flags))
IN_CONTEXT(cudaFreeHost, (void *address), DRIVER(cuMemFreeHost)(address))
IN_CONTEXT(cudaHostRegister, (void *address, size_t bytes, unsigned flags),
           DRIVER(cuMemHostRegister_v2)(address, bytes, flags))
IN_CONTEXT(cudaHostUnregister, (void *address), DRIVER(cuMemHostUnregister)(address))
IN_CONTEXT(cudaMemcpy, (CUdeviceptr to, CUdeviceptr from, size_t bytes),
           DRIVER(cuMemcpy)(to, from, bytes))
IN_CONTEXT(cudaMemcpyAsync, (CUdeviceptr to, CUdeviceptr from, size_t bytes),
           DRIVER(cuMemcpy)(to, from, bytes))
IN_CONTEXT(cudaMemsetAsync, (CUdeviceptr to, int value, size_t bytes, CUstream stream),
           DRIVER(cuMemsetD8Async)(to, (unsigned char)value, bytes, stream))
IN_CONTEXT(cudaDeviceSynchronize, (void), DRIVER(cuCtxSynchronize)())
IN_CONTEXT(cudaStreamCreate, (CUstream * stream), DRIVER(cuStreamCreate)(stream, 0))
IN_CONTEXT(cudaStreamCreateWithFlags, (CUstream * stream, unsigned flags),
           DRIVER(cuStreamCreate)(stream, flags))
IN_CONTEXT(cudaStreamCreateWithPriority, (CUstream * stream, unsigned flags),
           DRIVER(cuStreamCreate)(stream, flags))
IN_CONTEXT(cudaStreamDestroy, (CUstream stream), DRIVER(cuStreamDestroy_v2)(stream))
IN_CONTEXT(cudaStreamQuery, (CUstream stream), DRIVER(cuStreamQuery)(stream))
IN_CONTEXT(cudaStreamSynchronize, (CUstream stream), DRIVER(cuStreamSynchronize)(stream))
IN_CONTEXT(cudaStreamIsCapturing, (CUstream stream, CUstreamCaptureStatus *status),
           DRIVER(cuStreamIsCapturing)(stream, status))
IN_CONTEXT(cudaStreamGetCaptureInfo_v2,
           (CUstream stream, CUstreamCaptureStatus *status, uint64_t *id),
           describe_capture(stream, status, id))
IN_CONTEXT(cudaStreamBeginCapture, (CUstream stream, CUstreamCaptureMode mode),
           DRIVER(cuStreamBeginCapture_v2)(stream, mode))
IN_CONTEXT(cudaStreamEndCapture, (CUstream stream, CUgraph *graph),
           DRIVER(cuStreamEndCapture)(stream, graph))
IN_CONTEXT(cudaStreamWaitEvent, (CUstream stream, CUevent event, unsigned flags),
           DRIVER(cuStreamWaitEvent)(stream, event, flags))
IN_CONTEXT(cudaGraphGetNodes, (CUgraph graph, CUgraphNode *nodes, size_t *count),
           DRIVER(cuGraphGetNodes)(graph, nodes, count))
IN_CONTEXT(cudaGraphInstantiateWithFlags,
           (CUgraphExec * made, CUgraph graph, unsigned long long flags),
           DRIVER(cuGraphInstantiateWithFlags)(made, graph, flags))
IN_CONTEXT(cudaGraphLaunch, (CUgraphExec graph, CUstream stream),
           DRIVER(cuGraphLaunch)(graph, stream))
IN_CONTEXT(cudaGraphDestroy, (CUgraph graph), DRIVER(cuGraphDestroy)(graph))
IN_CONTEXT(cudaGraphExecDestroy, (CUgraphExec graph), DRIVER(cuGraphExecDestroy)(graph))
IN_CONTEXT(cudaEventCreate, (CUevent * event), DRIVER(cuEventCreate)(event, 0))
IN_CONTEXT(cudaEventCreateWithFlags, (CUevent * event, unsigned flags),
           DRIVER(cuEventCreate)(event, flags))
IN_CONTEXT(cudaEventDestroy, (CUevent event), DRIVER(cuEventDestroy_v2)(event))
IN_CONTEXT(cudaEventRecord, (CUevent event, CUstream stream), DRIVER(cuEventRecord)(event, stream))
IN_CONTEXT(cudaEventRecordWithFlags, (CUevent event, CUstream stream),
           DRIVER(cuEventRecord)(event, stream))
IN_CONTEXT(cudaEventQuery, (CUevent event), DRIVER(cuEventQuery)(event))
IN_CONTEXT(cudaEventSynchronize, (CUevent event), DRIVER(cuEventSynchronize)(event))

#define SHAPED                                                                                     \
    (const void *stub, struct extent grid, struct extent block, void **arguments, size_t shared,   \
     CUstream stream)
IN_CONTEXT(cudaLaunchKernel, SHAPED,
           launch(stub, (struct launch_shape){grid, block, shared, stream}, arguments))
IN_CONTEXT(cudaLaunchCooperativeKernel, SHAPED,
           launch(stub, (struct launch_shape){grid, block, shared, stream}, arguments))
IN_CONTEXT(cudaLaunchKernelExC,
           (const struct launch_shape *shape, const void *stub, void **arguments),
           launch(stub, *shape, arguments))

/* The compiler passes a launch's shape to its stub through these two. */
ALWAYS(__cudaPushCallConfiguration,
       (struct extent grid, struct extent block, size_t shared, CUstream stream),
       (next_shape = (struct launch_shape){grid, block, shared, stream}, 0))
ALWAYS(__cudaPopCallConfiguration,
       (struct extent * grid, struct extent *block, size_t *shared, CUstream *stream),
       (*grid = next_shape.grid, *block = next_shape.block, *shared = next_shape.shared,
        *stream = next_shape.stream, 0))

EXPORTED CUresult cudaGetLastError(void);
CUresult cudaGetLastError(void)
{
    CUresult error = last_error;
    last_error = CUDA_SUCCESS;
    return error;
}

#define TEXT_OF(name, out_of_memory, other)                                                        \
    EXPORTED const char *name(CUresult error);                                                     \
    const char *name(CUresult error)                                                               \
    {                                                                                              \
        return error == CUDA_ERROR_OUT_OF_MEMORY ? (out_of_memory) : (other);                      \
    }
TEXT_OF(cudaGetErrorString, "out of memory",
        error ? "an error in the simulated runtime" : "no error")
TEXT_OF(cudaGetErrorName, "cudaErrorMemoryAllocation", error ? "cudaErrorUnknown" : "cudaSuccess")

/* CUB picks its kernels by the PTX version. */
ALWAYS(
    cudaFuncGetAttributes, (cudaFuncAttributes * out),
    (*out = (cudaFuncAttributes){.maxThreadsPerBlock = 1024, .ptxVersion = 80, .binaryVersion = 80},
     0))

EXPORTED void *__cudaRegisterFatBinary(void *binary);
void *__cudaRegisterFatBinary(void *binary)
{
    return binary;
}

#define ACCEPTED(name) ALWAYS(name, (void), CUDA_SUCCESS)
#define UNSUPPORTED(name) ALWAYS(name, (void), CUDA_ERROR_NOT_SUPPORTED)
#include "simulator/runtime/rest.def"
