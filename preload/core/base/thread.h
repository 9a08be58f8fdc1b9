/* Threads of our own. They get no signal of the job's, and where the kernel allows it they have
 * their own descriptors, so that the job cannot close or reuse one while it is in use. */
#ifndef VRAMCAP_THREAD_H
#define VRAMCAP_THREAD_H

#include <stdbool.h>
#include <stdint.h>

/* It first waits for the last thread that did the same work. */
bool thread_start(void (*work)(void));

/* Sleeps for less than a second. False once the thread is to end. */
bool thread_rest(uint64_t nanoseconds);

/* Ends them, waits, and starts no more. Without its main thread, a process ends with its last one,
 * which must be the job's. */
void thread_end_all(void);

#endif
