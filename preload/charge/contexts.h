/* The contexts that the job has made, and which one a block belongs to. Hold no lock. */
#ifndef VRAMCAP_CONTEXTS_H
#define VRAMCAP_CONTEXTS_H

#include "charge/device.h"

enum contexts_kind {
    CONTEXTS_CREATED, /* by cuCtxCreate */
    CONTEXTS_GREEN,
    CONTEXTS_KINDS,
};

/* Null if the handle is not listed. */
struct device *contexts_find(enum contexts_kind kind, const void *handle);

/* A null device takes the handle off the list. */
void contexts_set(enum contexts_kind kind, const void *handle, struct device *device);

unsigned contexts_count_on(const struct device *device);

/* The context itself if cuCtxCreate made it. Else 0, for the device's primary context, which also
 * owns what green contexts allocate. */
uintptr_t context_owner(CUcontext context);

bool context_primary_is_active(CUdevice ordinal);

#endif
