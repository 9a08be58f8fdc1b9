/* Logs a refusal and tells the user. Hold no lock. */
#ifndef VRAMCAP_REFUSAL_H
#define VRAMCAP_REFUSAL_H

#include "charge/device.h"

struct refusal {
    struct device *device;
    enum log_kind kind;
    uint64_t requested;
    uint64_t needed;
    uint8_t flags;
};

void refusal_by_limit(const struct refusal *refusal, const struct shortfall *shortfall);

/* The limit had room, but the driver said that the card has none. */
void refusal_by_card(const struct refusal *refusal);

/* What everyone holds on the real card, or LOG_UNKNOWN. */
uint64_t refusal_card_used(const struct device *device);

/* Gives the record its time, logs it, and tells the job's other processes. */
void refusal_log(struct device *device, struct log_refusal *body);

/* For a framework that is seen only by its refusals. Both are called with no lock held. */
extern const struct refusal_watcher {
    bool (*is_retry)(const struct refusal *refusal); /* of a failure that was counted already */
    void (*after)(void);                             /* once it is in the log */
} * refusal_watcher;

#endif
