/* The copy of the process that walks the heap. It sends no signal when it ends, and `wait` does not
 * see it. It has no descriptors, may make hardly any system call, and is killed if it is slow. */
#ifndef VRAMCAP_WALKER_H
#define VRAMCAP_WALKER_H

#include <stdint.h>
#include <sys/types.h>

#include "holders/python_api.h"

struct walker {
    const struct python_api *python;
    uint64_t failure_time;
    uint64_t in_use;
    unsigned long thread; /* that failed */
    bool is_at_exit;

    pid_t pid;
    char *records; /* shared with the copy */
};

/* Null, or why a copy would put the job at risk. */
const char *walker_risk(void);

/* Call it with the GIL. */
void walker_start(struct walker *walker);

/* Waits for the copy, and logs what it found. */
void walker_finish(struct walker *walker);

/* Logs a walk that found nothing, with the reason. */
void walker_log_none(const struct walker *walker, const char *why);

#endif
