/* Whether a site keeps gaining, in constant memory. A run is cut into up to 16 windows with equal
 * numbers of allocations, and the site keeps the least that it held in each: its floor. Tensors of
 * one step come and go above the floor; only what outlives steps raises it. */
#ifndef VRAMCAP_TREND_H
#define VRAMCAP_TREND_H

#include <stdbool.h>
#include <stdint.h>

enum {
    TREND_WINDOWS = 16
};

/* Shared by the sites of one layer. When the windows run out, they are merged in pairs. */
struct trend_clock {
    uint64_t ticks;
    unsigned shift; /* a window is 1 << shift ticks */
    uint64_t starts[TREND_WINDOWS];
};

struct trend {
    uint64_t floors[TREND_WINDOWS];
    uint8_t shift;
    uint8_t window; /* the last that has a floor */
};

void trend_tick(struct trend_clock *clock, uint64_t time, uint64_t count);

/* The site has held `before` since its last change, and now holds `after`. */
void trend_note(struct trend *trend, const struct trend_clock *clock, uint64_t before,
                uint64_t after);

struct trend_gain {
    uint64_t bytes;
    uint64_t nanoseconds;
};

/* True if the floor never fell, and rose in most of the finished windows, or in at least four
 * that are spread over most of them, as once in each epoch. */
bool trend_is_rising(const struct trend *trend, const struct trend_clock *clock, uint64_t now,
                     struct trend_gain *gain);

#endif
