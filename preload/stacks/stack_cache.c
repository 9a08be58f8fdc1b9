#include "stacks/stack_cache.h"

#include <stdbool.h>
#include <stdlib.h>

#include "core/base/util.h"

/* These read other frames' words, which a sanitizer has marked as out of bounds. */
#define READS_STACK __attribute__((no_sanitize("address", "thread")))

enum {
    SETS = 256,
    WAYS = 8,
    CHECKS_MAX = 256,
    PLACE_BITS = 16, /* of a check; the rest is the word */
    WORDS_MAX = 1 << PLACE_BITS,
    LEARNS_ONE_IN = 64,
    FILTER_SIZE = 1024,
};

struct trace {
    const uintptr_t *base;
    uint64_t salt;
    uint64_t hash;
    unsigned count;
    uint64_t checks[]; /* ascending */
};

static struct trace *traces[SETS][WAYS];

static struct trace **set_of(const struct trace_place *place)
{
    return traces[hash_word(0, (uintptr_t)place->base) % SETS];
}

READS_STACK static bool stands(const struct trace *trace, const struct trace_place *place)
{
    if (trace->base != place->base || trace->salt != place->salt ||
        (ptrdiff_t)(trace->checks[trace->count - 1] % WORDS_MAX) >= place->top - place->base)
        return false;
    for (const uint64_t *check = trace->checks; check < trace->checks + trace->count; check++)
        if (place->base[*check % WORDS_MAX] != *check >> PLACE_BITS)
            return false;
    return true;
}

uint64_t trace_recall(const struct trace_place *place)
{
    struct trace **set = set_of(place);
    for (int way = 0; place->top && way < WAYS && set[way]; way++)
        if (stands(set[way], place))
            return set[way]->hash;
    return 0;
}

struct scan {
    const struct trace_place *place;
    void *const *returns;
    int count;
    bool filter[FILTER_SIZE];
};

READS_STACK static bool holds_return(const struct scan *scan, const uintptr_t *at)
{
    if (at < scan->place->base || at >= scan->place->top || !scan->filter[*at % FILTER_SIZE])
        return false;
    for (int i = 0; i < scan->count; i++)
        if (*at == (uintptr_t)scan->returns[i])
            return true;
    return false;
}

/* A frame pointer points just below a return address, or just above one in a realigned frame. */
READS_STACK static bool may_be_read(const struct scan *scan, const uintptr_t *at)
{
    return holds_return(scan, at) ||
           (*at % sizeof *at == 0 && (holds_return(scan, (const uintptr_t *)(*at + sizeof *at)) ||
                                      holds_return(scan, (const uintptr_t *)(*at - sizeof *at))));
}

/* False unless every return address is there, in order. A signed one is not. */
READS_STACK static bool gather(struct trace *trace, struct scan *scan)
{
    const struct trace_place *place = scan->place;
    for (int i = 0; i < scan->count; i++)
        scan->filter[(uintptr_t)scan->returns[i] % FILTER_SIZE] = true;
    int found = 0;
    for (const uintptr_t *at = place->base; at < place->top; at++) {
        if (!may_be_read(scan, at))
            continue;
        if (trace->count == CHECKS_MAX || *at >> (64 - PLACE_BITS))
            return false;
        trace->checks[trace->count++] = *at << PLACE_BITS | (uint64_t)(at - place->base);
        found += found < scan->count && *at == (uintptr_t)scan->returns[found];
    }
    return found == scan->count;
}

void trace_learn(const struct trace_place *place, void *const *returns, int count, uint64_t hash)
{
    static uint64_t offers;
    uint64_t chance = hash_word(hash_word(0, ++offers), 0);
    if (chance % LEARNS_ONE_IN || count <= 0 || !place->top || place->top - place->base > WORDS_MAX)
        return;
    struct trace *trace = malloc(sizeof *trace + CHECKS_MAX * sizeof(uint64_t));
    if (!trace)
        return;
    *trace = (struct trace){place->base, place->salt, hash, 0};
    struct trace *fitted = gather(trace, &(struct scan){place, returns, count, {false}})
                               ? realloc(trace, sizeof *trace + trace->count * sizeof(uint64_t))
                               : NULL;
    if (!fitted) {
        free(trace);
        return;
    }
    struct trace **set = set_of(place);
    unsigned way = 0;
    while (way < WAYS && set[way])
        way++;
    way = way < WAYS ? way : chance / LEARNS_ONE_IN % WAYS;
    free(set[way]);
    set[way] = fitted;
}
