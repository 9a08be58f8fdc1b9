/* Hooks for loading and unloading modules and libraries. A load may itself synchronise the
 * context, so undoing one that does not fit brings no new kind of wait. */
#include "charge/overhead.h"
#include "hooks/first_use.h"

static struct watch load_begin(void)
{
    struct watch watch;
    watch_begin(&watch, device_current().device, WATCH_UNDOABLE);
    return watch;
}

static bool load_fits(struct watch *watch, CUresult result)
{
    if (result == CUDA_SUCCESS)
        return watch_end(watch);
    watch_cancel(watch);
    return true;
}

static CUresult module_end(struct watch *watch, CUresult result, CUmodule *module)
{
    if (load_fits(watch, result))
        return result;
    driver.cuModuleUnload(*module);
    *module = NULL;
    watch_cancel(watch);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

/* A library belongs to no context, and may be loaded into those of other GPUs too. */
static CUresult library_end(struct watch *watch, CUresult result, CUlibrary *library)
{
    overhead_expire_all();
    if (load_fits(watch, result))
        return result;
    driver.cuLibraryUnload(*library);
    *library = NULL;
    watch_cancel(watch);
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult hook_cuModuleLoad(CUmodule *module, const char *path)
{
    struct watch watch = load_begin();
    return module_end(&watch, driver.cuModuleLoad(module, path), module);
}

CUresult hook_cuModuleLoadData(CUmodule *module, const void *image)
{
    struct watch watch = load_begin();
    return module_end(&watch, driver.cuModuleLoadData(module, image), module);
}

CUresult hook_cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                                 CUjit_option *options, void **values)
{
    struct watch watch = load_begin();
    return module_end(&watch, driver.cuModuleLoadDataEx(module, image, count, options, values),
                      module);
}

CUresult hook_cuModuleLoadFatBinary(CUmodule *module, const void *image)
{
    struct watch watch = load_begin();
    return module_end(&watch, driver.cuModuleLoadFatBinary(module, image), module);
}

CUresult hook_cuLibraryLoadData(CUlibrary *library, const void *image, CUjit_option *jit_options,
                                void **jit_values, unsigned jit_count, CUlibraryOption *options,
                                void **values, unsigned count)
{
    struct watch watch = load_begin();
    CUresult result = driver.cuLibraryLoadData(library, image, jit_options, jit_values, jit_count,
                                               options, values, count);
    return library_end(&watch, result, library);
}

CUresult hook_cuLibraryLoadFromFile(CUlibrary *library, const char *path, CUjit_option *jit_options,
                                    void **jit_values, unsigned jit_count, CUlibraryOption *options,
                                    void **values, unsigned count)
{
    struct watch watch = load_begin();
    CUresult result = driver.cuLibraryLoadFromFile(library, path, jit_options, jit_values,
                                                   jit_count, options, values, count);
    return library_end(&watch, result, library);
}

static CUresult unload_end(struct watch *watch, CUresult result)
{
    first_use_forget_all();
    overhead_expire_all();
    watch_end(watch);
    return result;
}

CUresult hook_cuModuleUnload(CUmodule module)
{
    struct watch watch;
    watch_begin(&watch, device_current().device, WATCH_SHRINKING);
    return unload_end(&watch, driver.cuModuleUnload(module));
}

CUresult hook_cuLibraryUnload(CUlibrary library)
{
    struct watch watch;
    watch_begin(&watch, device_current().device, WATCH_SHRINKING);
    return unload_end(&watch, driver.cuLibraryUnload(library));
}
