/* The calling thread's native stack. Nothing outside that stack is read, so code whose unwind data
 * is wrong or missing only ends it early. */
#ifndef VRAMCAP_NATIVE_H
#define VRAMCAP_NATIVE_H

#include <stdbool.h>
#include <stdint.h>

/* Whether the thread has enough stack left for us to record anything. */
bool native_has_headroom(void);

/* The end of the thread's own stack, or null on any other. Ask for headroom first. */
const uintptr_t *native_stack_top(void);

/* Return addresses, innermost first. It may call the dynamic loader, so hold no lock. */
int native_capture(void **addresses, int room, uint64_t generation);

#endif
