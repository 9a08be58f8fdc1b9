/* The functions that the job calls in place of the driver's, one for each row of table.def. */
#ifndef VRAMCAP_ENTRY_H
#define VRAMCAP_ENTRY_H

#include "core/base/text.h"

/* The entry that stands for the real function at `address`, or null. */
void *entry_for_address(const void *address);

bool entry_is_named(const char *name);

/* Whether `name`, less any version and stream suffix, is that of a hooked function. */
bool entry_has_family(const char *name);

#endif
