/* How to get from a frame to its caller, by the unwind data of the code that it runs. libgcc
 * decodes that data. Our copy of it is linked in and hidden, so the job's unwinders never meet it,
 * and it is never shown a stack, so wrong data cannot make it fault. */
#ifndef VRAMCAP_UNWIND_RULE_H
#define VRAMCAP_UNWIND_RULE_H

#include <stdint.h>

enum unwind_base {
    UNWIND_NOWHERE, /* there is no data, or it needs more than these two registers */
    UNWIND_FROM_SP,
    UNWIND_FROM_FP,
};

/* The caller's stack pointer is `size` above the base. The other two count words down from that. */
struct unwind_rule {
    uint32_t base : 2;
    uint32_t size : 30;
    uint16_t return_address;
    uint16_t frame_pointer; /* 0 if it is unchanged */
};

/* `generation` changes when a file is unloaded. It may call the dynamic loader, so hold no lock. */
struct unwind_rule unwind_rule_at(uintptr_t return_address, uint64_t generation);

#endif
