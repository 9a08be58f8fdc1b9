#include "hooks/driver.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>

#include "hooks/lookup.h"

struct driver driver;
void *_Atomic driver_handles[2];

/* Of two threads that race, the later writes nothing, as the first may be calling already. */
static void bind(enum library library, void *handle)
{
    dlsym_function *find = lookup_real_dlsym();
#define BIND(from, name)                                                                           \
    if (library == (from))                                                                         \
        atomic_compare_exchange_strong(&driver.name, &(__typeof__(&*driver.name)){NULL},           \
                                       find(handle, #name));
#define RULE(text)
#define HOOK(name, ...) BIND(LIBRARY_CUDA, name)
#define NVML_HOOK(name, ...) BIND(LIBRARY_NVML, name)
#define CALL HOOK
#define NVML_CALL NVML_HOOK
#include "hooks/calls.def"
#include "hooks/table.def"
}

COLD void *driver_open(enum library library, enum attach attach)
{
    /* By name, never by RTLD_NEXT: TensorFlow exports stubs with the driver's names. */
    int saved = errno;
    void *handle = dlopen(library == LIBRARY_CUDA ? "libcuda.so.1" : "libnvidia-ml.so.1",
                          RTLD_LAZY | RTLD_LOCAL | (attach == ATTACH_IF_LOADED ? RTLD_NOLOAD : 0));
    if (handle) {
        bind(library, handle);
        driver_handles[library] = handle;
    }
    dlerror();
    errno = saved;
    return handle;
}

CUstreamCaptureMode driver_relax(void)
{
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    if (driver.cuThreadExchangeStreamCaptureMode)
        driver.cuThreadExchangeStreamCaptureMode(&mode);
    return mode;
}

void driver_unrelax(CUstreamCaptureMode mode)
{
    if (mode != CU_STREAM_CAPTURE_MODE_RELAXED)
        driver.cuThreadExchangeStreamCaptureMode(&mode);
}

bool driver_is_capturing(CUstream stream)
{
    CUstreamCaptureStatus status;
    return driver.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}
