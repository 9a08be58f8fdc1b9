/* From what the user named to log files. */
#ifndef VRAMCAP_LOCATE_H
#define VRAMCAP_LOCATE_H

#include "analysis/alloc.h"

struct paths {
    LIST(char *) list;
};

/* `path` is a log, a job's folder, or a folder of jobs, whose newest is taken and named.
 * False, after a message, if it is none of these. */
bool locate_logs(const char *path, struct paths *paths);

#endif
