/* Memory that the driver gives back later than the call that frees it. */
#ifndef VRAMCAP_DEFERRED_H
#define VRAMCAP_DEFERRED_H

#include "charge/device.h"

/* The block with this address and serial is freed when `stream` gets to where it is now.
 * Address 0 stands for a pooled block that was refused, whose pool is then trimmed. */
void deferred_add(uint64_t address, uint64_t serial, CUstream stream);

/* Credits the frees that streams have reached, and what pools have given back. It never waits. */
void deferred_catch_up(void);

/* A context is gone, and its streams and events with it. Needs the account lock. */
void deferred_drop_context(const struct device *device, uintptr_t owner);

#endif
