/* Recognises a native stack that was unwound before, without unwinding it again.
 *
 * From one place on a thread's stack, an unwinder reads only return addresses and saved frame
 * pointers. A trace keeps every word that could be one of those, with its place. If they all still
 * stand, the unwinder would give what it gave then. The caller serialises calls. */
#ifndef VRAMCAP_TRACE_H
#define VRAMCAP_TRACE_H

#include <stdint.h>

struct trace_place {
    const uintptr_t *base; /* a frame pointer in the calling thread's own stack */
    const uintptr_t *top;  /* of that stack; null if it is not known */
    uint64_t salt;         /* whatever else the answer depends on */
};

/* The `hash` that was learnt for the stack above `base`, or 0. */
uint64_t trace_recall(const struct trace_place *place);

/* `returns` are the return addresses above `base`. As this reads the whole stack, only one call in
 * many does anything: stacks that matter come again. */
void trace_learn(const struct trace_place *place, void *const *returns, int count, uint64_t hash);

#endif
