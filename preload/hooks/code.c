/* Hooks for making and ending modules, libraries and streams. A load may itself synchronise the
 * context, so undoing one that does not fit brings no new kind of wait. */
#include "charge/overhead.h"
#include "hooks/first_use.h"

/* A library belongs to no context, and may be loaded into those of other GPUs too. */
#define LOAD(handle, call, unload)                                                                 \
    struct watch watch;                                                                            \
    if (!watch_begin(&watch, device_current().device, WATCH_UNDOABLE, 0))                          \
        return CUDA_ERROR_OUT_OF_MEMORY;                                                           \
    CUresult result = driver.call;                                                                 \
    if (result == CUDA_SUCCESS)                                                                    \
        first_use_forget(*(handle));                                                               \
    overhead_expire_all();                                                                         \
    if (watch_end(&watch, result))                                                                 \
        return result;                                                                             \
    driver.unload(*(handle));                                                                      \
    *(handle) = NULL;                                                                              \
    return watch_undone(&watch)

CUresult hook_cuModuleLoad(CUmodule *module, const char *path)
{
    LOAD(module, cuModuleLoad(module, path), cuModuleUnload);
}

CUresult hook_cuModuleLoadData(CUmodule *module, const void *image)
{
    LOAD(module, cuModuleLoadData(module, image), cuModuleUnload);
}

CUresult hook_cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                                 CUjit_option *options, void **values)
{
    LOAD(module, cuModuleLoadDataEx(module, image, count, options, values), cuModuleUnload);
}

CUresult hook_cuModuleLoadFatBinary(CUmodule *module, const void *image)
{
    LOAD(module, cuModuleLoadFatBinary(module, image), cuModuleUnload);
}

CUresult hook_cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit_options,
                                void **jit_values, unsigned jit_count, CUlibraryOption *options,
                                void **values, unsigned count)
{
    LOAD(library,
         cuLibraryLoadData(library, image, jit_options, jit_values, jit_count, options, values,
                           count),
         cuLibraryUnload);
}

CUresult hook_cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *jit_options,
                                    void **jit_values, unsigned jit_count, CUlibraryOption *options,
                                    void **values, unsigned count)
{
    LOAD(library,
         cuLibraryLoadFromFile(library, path, jit_options, jit_values, jit_count, options, values,
                               count),
         cuLibraryUnload);
}

#define WATCHED(kind, call)                                                                        \
    struct watch watch;                                                                            \
    if (!watch_begin(&watch, device_current().device, kind, 0))                                    \
        return CUDA_ERROR_OUT_OF_MEMORY;                                                           \
    CUresult result = driver.call;                                                                 \
    watch_end(&watch, result);                                                                     \
    return result

/* Forgotten first, since the driver may give the handles to another thread's code at once. */
CUresult hook_cuModuleUnload(CUmodule module)
{
    first_use_forget(module);
    WATCHED(WATCH_CHANGE, cuModuleUnload(module));
}

CUresult hook_cuLibraryUnload(CUlibrary library)
{
    overhead_expire_all();
    first_use_forget(library);
    WATCHED(WATCH_CHANGE, cuLibraryUnload(library));
}

CUresult hook_cuStreamCreate(CUstream *stream, unsigned flags)
{
    WATCHED(WATCH_GROWTH, cuStreamCreate(stream, flags));
}

CUresult hook_cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    WATCHED(WATCH_GROWTH, cuStreamCreateWithPriority(stream, flags, priority));
}

CUresult hook_cuStreamDestroy(CUstream stream)
{
    WATCHED(WATCH_CHANGE, cuStreamDestroy(stream));
}

CUresult hook_cuStreamDestroy_v2(CUstream stream)
{
    WATCHED(WATCH_CHANGE, cuStreamDestroy_v2(stream));
}
