/* The life of a process that uses CUDA: start, fork and exit. Until the driver has started, there
 * is no file, thread, fork handler or further library. */
#ifndef VRAMCAP_PROCESS_H
#define VRAMCAP_PROCESS_H

#include <stdbool.h>

/* False, with a message, if a setting is bad or a shared quota cannot be had. The cap then fails
 * closed: with no driver started, nothing can be allocated. */
bool process_may_start(void);

/* For what must be logged before the driver has started. Later calls do nothing. */
void process_open_log(void);

/* Opens the log and loads what stacks need. Hold no lock. */
void process_start(void);

/* Makes the account lock safe across fork. */
void process_guard_fork(void);

bool process_is_started(void);

/* Whether this process was forked from one in which the driver had started. */
bool process_is_forked(void);

/* Whether a limit is enforced, or may have been meant by a setting that cannot be read. */
bool process_is_limited(void);

/* The job asked for a newer version of a hooked function than we know. */
void process_warn_unknown_call(const char *name);

#endif
