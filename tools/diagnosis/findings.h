/* A finding is a rule over the replay. It gives its evidence in numbers, the user's own line and
 * what to try, and stays silent when the evidence is not in the log. docs/report.md has the rules.
 */
#ifndef VRAMCAP_FINDINGS_H
#define VRAMCAP_FINDINGS_H

#include "core/base/size.h"
#include "replay/phrase.h"

/* Runs every rule, most important first, and works out what to request. */
void findings_complete(struct job *job);

/* For the rules. */
struct finding *finding_add(struct usage *usage, const char *kind, const struct stack *stack);

#define FINDING_EVIDENCE(finding, name, value)                                                     \
    LIST_ADD((finding)->evidence, (struct evidence){name, value})

/* Each looks at one process on one GPU. */
void find_failure(struct usage *usage);
void find_growth(struct usage *usage);
void find_idle_pool(struct usage *usage);
void find_dominant_allocation(struct usage *usage);

/* These look at the whole job. */
void find_host_limit(struct job *job);
void find_address_space(struct job *job);
void find_request(struct job *job);

/* The smallest limit, or the card's size. */
uint64_t usage_capacity(const struct usage *usage);

/* Whether the whole run's tensors are in the log. */
bool usage_has_tensors(const struct usage *usage);

/* Whether its driver blocks are a framework's pool, and the log does not show what was in them. */
bool usage_is_opaque(const struct usage *usage);

/* The layer in which blocks are what the job asked for. */
enum layer_id usage_inner_layer(const struct usage *usage);

#endif
