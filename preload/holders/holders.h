/* Finds which Python variables hold a framework's tensors when it runs out of memory, and logs
 * them. The heap is walked in a copy of the process, so the job's own is never touched. This file
 * decides when, and what the job may be made to wait. */
#ifndef VRAMCAP_HOLDERS_H
#define VRAMCAP_HOLDERS_H

#include <stdint.h>

/* Call it on the thread that failed, after the failure is logged, with the bytes in tensors;
 * or with 0, for the walk to ask the framework. */
void holders_at_failure(uint64_t in_use);

/* For a process that is about to end with `status`. It is safe in a signal handler. */
void holders_at_exit(int status);

#endif
