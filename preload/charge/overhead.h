/* Memory that passes through no allocation call: contexts, modules, local memory and the driver's
 * own buffers. It is NVML's figure for this process, less what the ledger holds. Failing that it is
 * an estimate, and where nothing is known, nothing is charged. Hold no lock when calling. */
#ifndef VRAMCAP_OVERHEAD_H
#define VRAMCAP_OVERHEAD_H

#include "charge/nvml_usage.h"

void overhead_measure(struct device *device);

/* Measures if the figure has expired, which it does by itself after a few seconds. */
void overhead_measure_if_due(struct device *device);

/* Brings all that can change unseen up to date, as cheaply as it can be. */
void overhead_catch_up(struct device *device);

/* These two need no lock, and may be called with it. */
void overhead_expire(const struct device *device);
void overhead_expire_all(void);

enum watch_kind {
    WATCH_GROWTH,   /* what it takes stays, even past the limit */
    WATCH_UNDOABLE, /* the caller can undo it */
    WATCH_SHRINKING,
};

/* Surrounds a driver call that may change the overhead. With no device, it does nothing. */
struct watch {
    struct device *device;
    enum watch_kind kind;
    struct nvml_usage before; /* only while our own figure is not to be had */
    bool has_before;
    bool was_quiet;
    uint64_t resident;
};

void watch_begin(struct watch *watch, struct device *device, enum watch_kind kind);

/* False if an undoable call does not fit. It is then logged as refused, and the caller undoes it
 * and calls watch_cancel. */
bool watch_end(struct watch *watch);

/* The call failed or was undone. */
void watch_cancel(struct watch *watch);

/* The process's last context on the GPU is gone, and its overhead with it. */
void overhead_clear(struct device *device);

#endif
