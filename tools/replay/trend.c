#include "replay/trend.h"

#include "core/base/util.h"

static unsigned window_of(const struct trend_clock *clock)
{
    return (unsigned)(sub_u64(clock->ticks, 1) >> clock->shift);
}

void trend_tick(struct trend_clock *clock, uint64_t time, uint64_t count)
{
    for (count = min_u64(count, sub_u64(INT64_MAX, clock->ticks)); count;) {
        if (clock->ticks >> clock->shift == TREND_WINDOWS) {
            for (size_t i = 0; i < TREND_WINDOWS / 2; i++)
                clock->starts[i] = clock->starts[2 * i];
            clock->shift++;
        }
        uint64_t window = (uint64_t)1 << clock->shift;
        if (clock->ticks % window == 0)
            clock->starts[clock->ticks >> clock->shift] = time;
        uint64_t step = min_u64(count, window - clock->ticks % window);
        clock->ticks += step;
        count -= step;
    }
}

static void fill(struct trend *trend, unsigned last, uint64_t held)
{
    while (trend->window < last)
        trend->floors[++trend->window] = held;
}

void trend_note(struct trend *trend, const struct trend_clock *clock, uint64_t before,
                uint64_t after)
{
    for (; trend->shift < clock->shift; trend->shift++) {
        fill(trend, TREND_WINDOWS - 1, before);
        for (size_t i = 0; i < TREND_WINDOWS / 2; i++)
            trend->floors[i] = min_u64(trend->floors[2 * i], trend->floors[2 * i + 1]);
        trend->window = TREND_WINDOWS / 2 - 1;
    }
    fill(trend, window_of(clock), before);
    trend->floors[trend->window] = min_u64(trend->floors[trend->window], after);
}

/* The last window is left out: it is unfinished, and holds the frees of a job that tidies up. */
bool trend_is_rising(const struct trend *trend, const struct trend_clock *clock, uint64_t now,
                     struct trend_gain *gain)
{
    struct trend whole = *trend;
    trend_note(&whole, clock, now, now);
    unsigned rises = 0;
    unsigned first = 0;
    unsigned last = 0;
    for (unsigned i = 1; i < whole.window; i++) {
        if (whole.floors[i] < whole.floors[i - 1])
            return false;
        if (whole.floors[i] > whole.floors[i - 1]) {
            first = rises++ ? first : i;
            last = i;
        }
    }
    *gain = (struct trend_gain){whole.floors[last] - whole.floors[first],
                                clock->starts[last] - clock->starts[first]};
    bool is_steady = rises * 5 >= (whole.window - 1U) * 3;
    bool is_stepwise = rises >= 4 && (last - first) * 5 >= (whole.window - 1U) * 3;
    return whole.window >= TREND_WINDOWS / 2 && (is_steady || is_stepwise);
}
