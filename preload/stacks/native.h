/* The calling thread's native stack, from libunwind. The library is loaded late and privately,
 * since linking it would take over the job's C++ exceptions. */
#ifndef VRAMCAP_NATIVE_H
#define VRAMCAP_NATIVE_H

#include <stdbool.h>
#include <stdint.h>

/* False if there is no unwinder. It calls the dynamic loader, so hold no lock. */
bool native_attach(void);

/* Whether the thread has enough stack left for us to record anything. */
bool native_has_headroom(void);

/* The end of the thread's own stack, or null on any other. Ask for headroom first. */
const uintptr_t *native_stack_top(void);

/* Return addresses, innermost first. With `cautious`, libunwind's cache is not used and every
 * read is checked, which is much slower. */
int native_capture(void **addresses, int room, bool cautious);

#endif
