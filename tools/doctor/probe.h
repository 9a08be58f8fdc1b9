/* Doctor's checks. Each runs in a process of its own, wrapped like any job, and ends by printing
 * one line of detail. */
#ifndef VRAMCAP_PROBE_H
#define VRAMCAP_PROBE_H

#include "core/base/util.h"

/* The cap leaves this much beside the context. Half of it must fit, and twice it must not. */
#define PROBE_ROOM (256 * MIB)

enum probe_result {
    PROBE_OK = 0,
    PROBE_FAILED = 1,
    PROBE_SKIPPED = 3,
    PROBE_WARNING = 4,
};

struct probe {
    const char *name;
    void (*run)(const struct probe *probe);
    const char *remedy;
    const char *needs; /* a driver function that older drivers lack, or null */
    /* For a way of taking memory. `take` returns the driver's code. */
    unsigned (*take)(uint64_t bytes);
    void (*give_back)(void);
};

extern const struct probe probe_paths[];
extern const size_t probe_path_count;
extern const struct probe probe_checks[];
extern const size_t probe_check_count;

_Noreturn void probe_end(enum probe_result result, const char *format, ...) PRINTF_LIKE(2);

/* Ends the probe if the driver's call failed. */
void probe_require(unsigned result, const char *call);
#define REQUIRE(name, ...) probe_require(CUDA(name)(__VA_ARGS__), #name)

/* Starts the driver, and makes GPU 0's primary context current. */
void probe_start(void);

uint64_t probe_free_bytes(void);

/* The `run` of a way of taking memory. */
void probe_try_path(const struct probe *probe);

/* Unwrapped. Prints the card's free bytes, then the driver's and the card's names. */
_Noreturn void probe_describe(void);

/* Under a large limit. Prints what a context is charged. */
_Noreturn void probe_context(void);

/* The child of the check of shared quotas. Its status says whether it was refused. */
_Noreturn void probe_sibling(void);

/* The child of the check of neighbours. It takes memory, and stops. */
_Noreturn void probe_neighbour(void);

#endif
