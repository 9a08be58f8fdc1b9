/* Recognises a native stack that was unwound before, without unwinding it again.
 *
 * From a given frame of a thread's stack, an unwinder reads only return addresses and saved frame
 * pointers. The cache keeps every word that could be one of those, with its offset. If they are all
 * unchanged, the unwinder would give what it gave then. The caller serialises calls. */
#ifndef VRAMCAP_STACK_CACHE_H
#define VRAMCAP_STACK_CACHE_H

#include <stdint.h>

struct stack_extent {
    const uintptr_t *base; /* a frame pointer in the calling thread's own stack */
    const uintptr_t *top;  /* of that stack; null if it is not known */
    uint64_t salt;         /* whatever else the answer depends on */
};

/* The `hash` that was learnt for the stack above `base`, or 0. */
uint64_t stack_cache_find(const struct stack_extent *extent);

/* `returns` are the return addresses above `base`. As this reads the whole stack, only one call in
 * many does anything: stacks that matter come again. */
void stack_cache_add(const struct stack_extent *extent, void *const *returns, int count,
                     uint64_t hash);

#endif
