/* Makes all of a machine's processes read the same clock, so that their logs can be merged. */
#include <dlfcn.h>
#include <errno.h>
#include <gnu/lib-names.h>
#include <stdlib.h>

#include "core/base/proc.h"
#include "core/base/util.h"

/* A library that fakes the time is passed by. It may also be gone before our last call. */
__attribute__((constructor(101))) static void find_true_clock(void)
{
    int saved = errno;
    void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
    if (libc)
        clock_reader = dlsym(libc, "clock_gettime");
    char text[128];
    if (proc_read("/proc/self/timens_offsets", text, sizeof text)) {
        char *rest = text + strcspn(text, " ");
        clock_shift = (uint64_t)strtoll(rest, &rest, 10) * SECOND;
        clock_shift += strtoull(rest, NULL, 10);
    }
    errno = saved;
}
