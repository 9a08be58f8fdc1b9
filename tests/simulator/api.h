/* Everything that the simulated libcuda and libnvidia-ml export. */
#ifndef CUDASIM_API_H
#define CUDASIM_API_H

#include <stdbool.h>

#include "core/base/util.h"
#include "simulator/abi.h"

#define RULE(text)
#define HOOK(name, ...) EXPORTED CUresult name(__VA_ARGS__);
#define NVML_HOOK HOOK
#define CALL HOOK
#define NVML_CALL HOOK
#include "simulator/all.def"

/* For tests alone. `device` is a CUDA ordinal, and the counts include managed memory. */
EXPORTED uint64_t cudasim_held(CUdevice device);
EXPORTED uint64_t cudasim_peak(CUdevice device);
EXPORTED uint64_t cudasim_held_by_all(CUdevice device);

/* How many kernels this process has launched or captured. */
EXPORTED uint64_t cudasim_launches(void);

/* In libnvidia-ml: how often this process has listed a card's processes. */
EXPORTED uint64_t cudasim_listings(void);

/* How often this thread has waited for a stream, a context, or an event that was not reached. */
EXPORTED uint64_t cudasim_synchronisations(void);

/* This thread's next call that takes or frees memory fails with `code`, and changes nothing. */
EXPORTED void cudasim_fail_next(CUresult code);

/* This thread raises `signal` at the end of its next call that takes memory. */
EXPORTED void cudasim_raise_in_next(int signal);

/* From now on calls yield the processor at random, to widen races. */
EXPORTED void cudasim_jitter(void);

#endif
