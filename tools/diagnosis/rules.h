/* The rules. Each reads the replay and nothing else, so none depends on another's having run. It
 * gives its evidence in numbers, the user's own line and what to try, and finds nothing where the
 * evidence is not in the log. */
#ifndef VRAMCAP_RULES_H
#define VRAMCAP_RULES_H

#include "core/base/size.h"
#include "diagnosis/diagnosis.h"
#include "replay/phrase.h"

#define NO_FINDING ((struct finding){0})

/* Each of these looks at one process on one GPU. */
struct finding find_failure(const struct usage *usage);
struct finding find_growth(const struct usage *usage);
struct finding find_idle_pool(const struct usage *usage);
struct finding find_dominant_allocation(const struct usage *usage);

/* These look at the whole job. */
struct finding find_host_limit(const struct job *job);
struct finding find_address_space(const struct job *job);

struct request find_request(const struct job *job);

/* What the size to request shares with the rules. */
struct shortage {
    uint64_t bytes; /* by which a fatal refusal passed its bound */
    uint64_t idle;  /* in the pool, which a larger limit would make usable */
};

struct shortage usage_shortage(const struct usage *usage);
bool usage_pool_is_idle(const struct usage *usage);
bool usage_preallocates(const struct usage *usage);

#endif
