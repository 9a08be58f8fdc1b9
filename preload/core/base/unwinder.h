/* Opens libunwind: the copy that a portable package keeps in lib/vramcap, or else the system's.
 * The copy is opened by its path, since a search path in libvramcap.so would slow the start of
 * every process, and one in the environment would change the job's own libraries. */
#ifndef VRAMCAP_UNWINDER_H
#define VRAMCAP_UNWINDER_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/text.h"

#define UNWINDER_NAME "libunwind.so.8"

/* `inside` is any address in libvramcap.so. Returns null, and leaves the cause to dlerror. */
static inline void *unwinder_open(const void *inside)
{
    Dl_info info;
    char *self = dladdr(inside, &info) ? realpath(info.dli_fname, NULL) : NULL;
    char *carried;
    void *library = NULL;
    if (self && asprintf(&carried, "%.*svramcap/" UNWINDER_NAME, (int)(text_file_name(self) - self),
                         self) > 0) {
        library = dlopen(carried, RTLD_NOW | RTLD_LOCAL);
        free(carried);
    }
    free(self);
    return library ? library : dlopen(UNWINDER_NAME, RTLD_NOW | RTLD_LOCAL);
}

#endif
