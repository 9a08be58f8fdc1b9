/* A detached thread of our own inside the job. It takes no signal, and where the kernel allows, has
 * descriptors of its own, which the job can neither close nor see. */
#ifndef VRAMCAP_THREAD_H
#define VRAMCAP_THREAD_H

#include <stdbool.h>

bool thread_start(void (*work)(void));

#endif
