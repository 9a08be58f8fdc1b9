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
    OFFSET_BITS = 16, /* of a check; the rest is the word */
    WORDS_MAX = 1 << OFFSET_BITS,
    LEARNS_ONE_IN = 64,
    FILTER_SIZE = 1024,
};

struct cached {
    const uintptr_t *base;
    uint64_t salt;
    uint64_t hash;
    unsigned count;
    uint64_t checks[]; /* ascending */
};

static struct cached *cache[SETS][WAYS];

static struct cached **set_of(const struct stack_extent *extent)
{
    return cache[hash_word(0, (uintptr_t)extent->base) % SETS];
}

READS_STACK static bool is_unchanged(const struct cached *cached, const struct stack_extent *extent)
{
    if (cached->base != extent->base || cached->salt != extent->salt ||
        (ptrdiff_t)(cached->checks[cached->count - 1] % WORDS_MAX) >= extent->top - extent->base)
        return false;
    for (const uint64_t *check = cached->checks; check < cached->checks + cached->count; check++)
        if (extent->base[*check % WORDS_MAX] != *check >> OFFSET_BITS)
            return false;
    return true;
}

uint64_t stack_cache_find(const struct stack_extent *extent)
{
    struct cached **set = set_of(extent);
    for (int way = 0; extent->top && way < WAYS && set[way]; way++)
        if (is_unchanged(set[way], extent))
            return set[way]->hash;
    return 0;
}

struct scan {
    const struct stack_extent *extent;
    void *const *returns;
    int count;
    bool filter[FILTER_SIZE];
};

READS_STACK static bool holds_return(const struct scan *scan, const uintptr_t *at)
{
    if (at < scan->extent->base || at >= scan->extent->top || !scan->filter[*at % FILTER_SIZE])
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

/* False unless every return address is there, in order. On Arm, pointer authentication signs
 * return addresses, so such stacks are never cached. */
READS_STACK static bool gather(struct cached *cached, struct scan *scan)
{
    const struct stack_extent *extent = scan->extent;
    for (int i = 0; i < scan->count; i++)
        scan->filter[(uintptr_t)scan->returns[i] % FILTER_SIZE] = true;
    int found = 0;
    for (const uintptr_t *at = extent->base; at < extent->top; at++) {
        if (!may_be_read(scan, at))
            continue;
        if (cached->count == CHECKS_MAX || *at >> (64 - OFFSET_BITS))
            return false;
        cached->checks[cached->count++] = *at << OFFSET_BITS | (uint64_t)(at - extent->base);
        found += found < scan->count && *at == (uintptr_t)scan->returns[found];
    }
    return found == scan->count;
}

void stack_cache_add(const struct stack_extent *extent, void *const *returns, int count,
                     uint64_t hash)
{
    static uint64_t offers;
    uint64_t chance = hash_word(hash_word(0, ++offers), 0);
    if (chance % LEARNS_ONE_IN || count <= 0 || !extent->top ||
        extent->top - extent->base > WORDS_MAX)
        return;
    struct cached *cached = malloc(sizeof *cached + CHECKS_MAX * sizeof(uint64_t));
    if (!cached)
        return;
    *cached = (struct cached){extent->base, extent->salt, hash, 0};
    struct cached *fitted = gather(cached, &(struct scan){extent, returns, count, {false}})
                                ? realloc(cached, sizeof *cached + cached->count * sizeof(uint64_t))
                                : NULL;
    if (!fitted) {
        free(cached);
        return;
    }
    struct cached **set = set_of(extent);
    unsigned way = 0;
    while (way < WAYS && set[way])
        way++;
    way = way < WAYS ? way : chance / LEARNS_ONE_IN % WAYS;
    free(set[way]);
    set[way] = fitted;
}
