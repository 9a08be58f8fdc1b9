/* A site that gains with every step. */
#include "diagnosis/rules.h"

#define GAIN_MIN (16 * MIB)

enum {
    ALLOCATIONS_MIN = 16
};

struct grower {
    struct entry entry;      /* the key is the line's */
    const struct site *site; /* the fastest of the line's */
    double site_rate;
    double rate; /* bytes a second */
    uint64_t gain;
};

static void gather(struct table *growers, const struct site *site)
{
    const struct trend_clock *clock = &site->usage->clocks[site->layer];
    struct trend_gain gain;
    if (site->allocations < ALLOCATIONS_MIN || site->kind == LOG_KIND_OVERHEAD ||
        site->is_uncharged ||
        !trend_is_rising(&site->trend, clock, site_bytes_at(site, MOMENT_END), &gain) ||
        !gain.nanoseconds)
        return;
    bool is_new;
    const struct frame *place = site->stack->place;
    uint64_t key = place ? stack_place_key(site->stack) : site->entry.key;
    struct grower *grower = alloc_entry(growers, key, sizeof *grower, &is_new);
    double rate = (double)gain.bytes * (double)SECOND / (double)gain.nanoseconds;
    if (rate > grower->site_rate) {
        grower->site = site;
        grower->site_rate = rate;
    }
    grower->rate += rate;
    grower->gain += gain.bytes;
}

static const char *phrase_rate(double rate)
{
    if (rate >= (double)MIB)
        return alloc_text("%s a second", SIZE_TEXT((uint64_t)rate));
    return alloc_text("%s an hour", SIZE_TEXT((uint64_t)(rate * 3600)));
}

static struct finding describe(const struct usage *usage, const struct grower *fastest, double rate,
                               uint64_t gain, size_t lines)
{
    const struct peak *peaks = usage->layers;
    uint64_t peak = peaks[LAYER_DRIVER].bytes;
    if (usage_has_tensors(usage))
        peak = sub_u64(peak, usage->pool_peak) + peaks[LAYER_TENSOR].bytes;
    double seconds = usage->has_failed ? 0 : (double)sub_u64(usage_capacity(usage), peak) / rate;
    seconds = seconds < 1e9 ? seconds : 1e9;
    const char *bound = alloc_text("the %s %s", SIZE_TEXT(usage_capacity(usage)),
                                   usage_capacity(usage) < usage->card->total ? "limit" : "card");
    const char *outlook =
        usage->has_failed ? "until memory ran out"
                          : alloc_text("which would fill %s about %s after the log's end", bound,
                                       phrase_duration((uint64_t)(seconds * (double)SECOND)));
    const char *text = alloc_text(
        "Memory from %s%s piled up through the run, at %s, %s.",
        phrase_origin(fastest->site->stack, usage->process),
        lines > 1 ? alloc_text(" and %s", phrase_count(lines - 1, "other line", "other lines"))
                  : "",
        phrase_rate(rate), outlook);
    const char *advice = usage->framework->advice.growth;
    return (struct finding){
        .kind = "growth",
        .stack = fastest->site->stack,
        .text = text,
        .advice = advice ? advice : "Look for something that keeps each step's results on the GPU.",
        .evidence = {{"gained", gain},
                     {"bytes_per_second", (uint64_t)rate},
                     {"seconds_to_limit", (uint64_t)seconds}},
        .moment = MOMENT_END,
    };
}

struct finding find_growth(const struct usage *usage)
{
    /* A pool's own growth says nothing of what is in it. */
    enum layer_id layer = usage_inner_layer(usage);
    if (usage_is_opaque(usage))
        return NO_FINDING;
    struct table growers = {0};
    TABLE_EACH(struct site, site, &usage->process->sites)
        if (site->usage == usage && site->layer == layer)
            gather(&growers, site);
    const struct grower *fastest = NULL;
    double rate = 0;
    uint64_t gain = 0;
    TABLE_EACH(struct grower, grower, &growers) {
        fastest = !fastest || grower->rate > fastest->rate ? grower : fastest;
        rate += grower->rate;
        gain += grower->gain;
    }
    struct finding finding = NO_FINDING;
    if (fastest && gain >= GAIN_MIN && rate < 1e18)
        finding = describe(usage, fastest, rate, gain, table_count(&growers));
    table_clear(&growers);
    return finding;
}
