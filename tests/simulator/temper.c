#include "simulator/temper.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "simulator/card.h"

enum {
    SHORTEST_SLEEP_US = 200
};

static bool traits[TRAIT_COUNT];
static uint64_t microseconds[DELAY_COUNT];

static void add_trait(struct span word)
{
    static const char *const names[TRAIT_COUNT] = {
        [TRAIT_GREEDY_GRAPHS] = "greedy-graphs",
        [TRAIT_WIDE_SHARING] = "wide-sharing",
        [TRAIT_LATE_FREES] = "late-frees",
        [TRAIT_STREAM_REUSE] = "stream-reuse",
        [TRAIT_PINNED_CHUNKS] = "pinned-chunks",
        [TRAIT_LAZY_HEAP] = "lazy-heap",
        [TRAIT_COSTLY_STREAMS] = "costly-streams",
        [TRAIT_COSTLY_KERNELS] = "costly-kernels",
        [TRAIT_LATE_ADDRESSES] = "late-addresses",
        [TRAIT_STRICT_CAPTURE] = "strict-capture",
        [TRAIT_PAGEABLE] = "pageable",
    };
    for (int trait = 0; trait < TRAIT_COUNT; trait++) {
        if (span_is(word, names[trait])) {
            traits[trait] = true;
            return;
        }
    }
    fprintf(stderr, "CUDASIM_TEMPER: there is no trait \"%.*s\"\n", (int)word.length, word.start);
    _exit(EXIT_FAILURE);
}

static void read_settings(void)
{
    static const char *const delays[DELAY_COUNT] = {
        [DELAY_ALLOC] = "CUDASIM_ALLOC_US",     [DELAY_FREE] = "CUDASIM_FREE_US",
        [DELAY_CONTEXT] = "CUDASIM_CONTEXT_US", [DELAY_LIST] = "CUDASIM_LIST_US",
        [DELAY_QUERY] = "CUDASIM_QUERY_US",
    };
    for (int delay = 0; delay < DELAY_COUNT; delay++)
        microseconds[delay] = card_setting(delays[delay], 0);
    const char *list = getenv("CUDASIM_TEMPER");
    for (struct span rest = span_of(list ? list : ""); rest.length;)
        add_trait(span_trim(span_next(&rest, ",")));
}

static pthread_once_t once = PTHREAD_ONCE_INIT;

bool temper_has(enum trait trait)
{
    pthread_once(&once, read_settings);
    return traits[trait];
}

void temper_wait(enum delay delay)
{
    pthread_once(&once, read_settings);
    if (microseconds[delay] >= SHORTEST_SLEEP_US)
        usleep((useconds_t)microseconds[delay]);
    else if (microseconds[delay])
        for (uint64_t end = clock_now() + 1000 * microseconds[delay]; clock_now() < end;)
            continue;
}
