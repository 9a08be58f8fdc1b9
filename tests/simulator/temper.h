/* The ways in which drivers differ, and how long their calls take. Each is set in the environment,
 * and docs/testing.md lists them. */
#ifndef CUDASIM_TEMPER_H
#define CUDASIM_TEMPER_H

#include <stdbool.h>

enum trait {
    TRAIT_GREEDY_GRAPHS,
    TRAIT_WIDE_SHARING,
    TRAIT_LATE_FREES,
    TRAIT_STREAM_REUSE,
    TRAIT_PINNED_CHUNKS,
    TRAIT_LAZY_HEAP,
    TRAIT_COSTLY_STREAMS,
    TRAIT_COSTLY_KERNELS,
    TRAIT_LATE_ADDRESSES,
    TRAIT_STRICT_CAPTURE,
    TRAIT_PAGEABLE,
    TRAIT_COUNT,
};

enum delay {
    DELAY_ALLOC,
    DELAY_FREE,
    DELAY_CONTEXT,
    DELAY_LIST,
    DELAY_QUERY,
    DELAY_COUNT,
};

bool temper_has(enum trait trait);

/* Takes as long as that kind of call does. */
void temper_wait(enum delay delay);

#endif
