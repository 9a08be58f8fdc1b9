/* The address space that the driver reserves, and limits on it. */
#ifndef VRAMCAP_ADDRESS_SPACE_H
#define VRAMCAP_ADDRESS_SPACE_H

#include <stdbool.h>
#include <stdint.h>

#include "charge/device.h"

uint64_t address_space_size(void);

/* Logs that `call` took what the size has grown by since `before`, if that is much. */
void address_space_note(const char *call, uint64_t before);

/* Before cuInit, which may hang under a limit: lifts a soft one that a host limit stands in for,
 * and warns of one that remains. */
void address_space_check(void);

/* Puts a failure to do `deed` down to the limit, if there is one, and returns whether it did. With
 * a device, only if the call ran out of memory although that card has room for what it `needed`. */
bool address_space_explain(const char *deed, CUresult result, const struct device *device,
                           uint64_t needed);

#endif
