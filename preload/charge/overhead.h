/* Memory that passes through no allocation call: contexts, modules, local memory and the driver's
 * own buffers. It is NVML's figure for this process, less what the ledger holds. That figure is
 * dear, so between listings the card's growth across our own calls stands for it, as pending bytes.
 * Hold no lock when calling. docs/accounting.md gives the rules. */
#ifndef VRAMCAP_OVERHEAD_H
#define VRAMCAP_OVERHEAD_H

#include "charge/claim.h"
#include "charge/share.h"

/* How long the maker of a first context can keep another waiting. */
#define TURN_TIME (3 * SECOND)

/* Lists the processes, unless nothing has moved since the last time. */
void overhead_measure(struct device *device);

/* The same, if the figure has expired, which it does by itself after a few seconds. */
void overhead_measure_if_due(struct device *device);

/* Brings all that can change unseen up to date, as cheaply as it can be. */
void overhead_catch_up(struct device *device);

/* These two need no lock, and may be called with it. */
void overhead_expire(const struct device *device);
void overhead_expire_all(void);

/* The change that no listing has confirmed yet. Needs the account lock. */
int64_t overhead_unconfirmed(const struct device *device);

enum watch_kind {
    WATCH_CHANGE,   /* it is never refused, and may give memory back */
    WATCH_GROWTH,   /* what it takes stays, even past the limit */
    WATCH_UNDOABLE, /* the caller can undo it */
    WATCH_CONTEXT,  /* the same, and it makes a context */
};

/* Surrounds a driver call that may change the overhead. With no device, it does nothing. */
struct watch {
    struct device *device;
    enum watch_kind kind;
    struct claim claim; /* for what it is known to take */
    struct reading before;
};

/* False means refused, since the charge is over the limit or `known` bytes do not fit. */
bool watch_begin(struct watch *watch, struct device *device, enum watch_kind kind, uint64_t known);

/* False if an undoable call succeeded and does not fit. It is then logged as refused, and the
 * caller undoes it and returns what watch_undone does. */
bool watch_end(struct watch *watch, CUresult result);
CUresult watch_undone(struct watch *watch);

#endif
