/* A layer is the limits that one source set: an enclosing job, variables, or flags. A process is
 * bound by every layer and can only add to them, so limits can only tighten. */
#ifndef VRAMCAP_LAYER_H
#define VRAMCAP_LAYER_H

#include <stdbool.h>
#include <stdint.h>

enum {
    LAYER_MAX = 16,
    LAYER_SCOPES = 3, /* of GPU limits */
    LAYER_HOST_LIMIT = LAYER_SCOPES,
    LAYER_LIMITS,
};

struct layer {
    const char *job;                  /* whose processes share its job limit */
    const char *limits[LAYER_LIMITS]; /* by option; null where unset */
    const char *visible;              /* CUDA_VISIBLE_DEVICES when it was set; null if unset */
    bool observe;
    bool spare_managed;
    bool no_follow;
};

struct layers {
    struct layer items[LAYER_MAX]; /* outermost first */
    int count;
};

/* Reads VRAMCAP_INHERITED, cutting `text` up in place. False if it is malformed. */
bool layers_parse(struct layers *layers, char *text);

/* The value for VRAMCAP_INHERITED, which is never freed. Adding a layer only appends to it. */
char *layers_format(const struct layers *layers);

/* Skips a layer that adds nothing. False if there are too many. */
bool layers_add(struct layers *layers, const struct layer *layer);

/* Whether a layer has exactly this text for `scope`, so that it is inherited and not new. */
bool layers_contain(const struct layers *layers, int scope, const char *limit);

bool layers_enforce(const struct layers *layers);
bool layers_enforce_shared(const struct layers *layers);
bool layers_follow(const struct layers *layers);
bool layers_charge_managed(const struct layers *layers, bool if_none);

/* The smallest, an enforced one before one that is observed; or SIZE_NONE. */
uint64_t layers_host_limit(const struct layers *layers, bool *observes);

#endif
