/* Hooks for the life of contexts, and which context a block belongs to. */
#ifndef VRAMCAP_CONTEXT_H
#define VRAMCAP_CONTEXT_H

#include "driver/driver.h"

/* The context itself if cuCtxCreate made it. Else 0, for the device's primary context, which also
 * owns what green contexts allocate. Hold no lock. */
uintptr_t context_owner(CUcontext context);

bool context_primary_is_active(CUdevice ordinal);

/* For a retain of our own; the job's go through the hooks. */
void context_release_primary(CUdevice ordinal);

#endif
