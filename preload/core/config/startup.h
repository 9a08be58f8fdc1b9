/* What this process started with. Most processes never need their settings, so at load the library
 * only copies what they are made from, before the job can change it. They may then be read first in
 * a child of vfork or in a signal handler, and so without malloc. */
#ifndef VRAMCAP_STARTUP_H
#define VRAMCAP_STARTUP_H

#include <stdarg.h>
#include <stdbool.h>

#include "core/base/util.h"

/* False if the settings cannot wait: there is too much to copy, or they are another scheduler
 * job's, and must leave the environment. */
bool startup_save(void);

/* These three give what was saved, or else what is so now. */

/* Of ours, the scheduler's job and CUDA_VISIBLE_DEVICES. */
const char *startup_getenv(const char *name);
const char *startup_folder(void); /* null if it has no name */

struct startup_stamp {
    uint64_t wall_time;
    uint64_t pid;
};
struct startup_stamp startup_stamp(void);

/* Memory that is never freed; null if there is none. Settings that were saved need no malloc.
 * Callers take turns. */
char *startup_alloc(size_t size);
char *startup_vformat(const char *format, va_list arguments);
char *startup_format(const char *format, ...) PRINTF_LIKE(1);

#endif
