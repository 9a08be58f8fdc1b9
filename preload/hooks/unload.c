/* Hooks dlclose, so that recording a stack need not ask the loader whether a file has gone. */
#include <dlfcn.h>
#include <stdatomic.h>

#include "base/util.h"
#include "hooks/lookup.h"
#include "stacks/module.h"

EXPORTED int dlclose(void *handle)
{
    static int (*_Atomic real)(void *);
    if (!real)
        real = lookup_real_dlsym()(RTLD_NEXT, "dlclose");
    module_note_close(false);
    int result = real(handle);
    module_note_close(true);
    return result;
}
