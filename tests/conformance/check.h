/* Each belief about the driver is a small test that runs, unchanged, on the simulator and on a
 * real card. This harness needs only libc, since a machine with a card may have nothing else. */
#ifndef CONFORMANCE_CHECK_H
#define CONFORMANCE_CHECK_H

#include <dlfcn.h>

#include "simulator/api.h"

#define PAGE (2 * MIB)

/* By dlsym, from libcuda.so.1 or libnvidia-ml.so.1. Skips the belief if it is missing. */
void *check_find(const char *name);
#define CU(name) ((__typeof__(name) *)check_find(#name))

void check_register(const char *name, void (*belief)(void));

/* Each runs in a process of its own. */
#define BELIEF(name)                                                                               \
    static void name(void);                                                                        \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        check_register(#name, name);                                                               \
    }                                                                                              \
    static void name(void)

void check_between(uint64_t value, uint64_t low, uint64_t high, const char *text, int line);
#define EXPECT_BETWEEN(value, low, high)                                                           \
    check_between((uint64_t)(value), low, high, #value, __LINE__)
#define EXPECT(value, wanted)                                                                      \
    do {                                                                                           \
        uint64_t once = (uint64_t)(wanted);                                                        \
        EXPECT_BETWEEN(value, once, once);                                                         \
    } while (0)
#define OK(name, ...) EXPECT(CU(name)(__VA_ARGS__), CUDA_SUCCESS)

_Noreturn void check_skip(const char *why);

/* Prints a figure that we have no belief about, but want to see. */
void check_note(const char *what, uint64_t value);

/* Says which way the driver goes, by the simulator's name for it. Fails if it goes neither. */
void check_way(bool is_usual, bool is_other, const char *other);

/* A kernel that does `body`, in a module that starts with `declarations`. */
CUfunction check_kernel(const char *declarations, const char *body);
void check_launch(CUfunction kernel, CUstream stream);

/* The default pool's. */
uint64_t check_reserved(void);

/* Makes GPU 0's primary context current. */
CUcontext check_start(void);

/* How much less memory is free than when this was last called. It needs a card to itself. */
int64_t check_taken(void);

/* A stream that stands still until *gate is set to 1. */
CUstream check_held_stream(volatile uint32_t **gate);

extern const CUmemPoolProps check_on_gpu;

#endif
