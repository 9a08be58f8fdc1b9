/* Writes the compacted log: the records that the plan keeps, as they were, and sums of the rest.
 * A replay of it never shows more than was held. Failures return false, with errno set; EFBIG means
 * that it does not fit. */
#ifndef VRAMCAP_REWRITE_H
#define VRAMCAP_REWRITE_H

#include "core/compact/plan.h"

/* `out` has only its header, and may grow to `most` bytes. */
bool rewrite_all(const struct plan *plan, struct scan *scan, uint64_t end, struct log_file *out,
                 uint64_t most);

/* Copies the records that have come since. */
bool rewrite_rest(struct scan *scan, uint64_t end, struct log_file *out, uint64_t most);

#endif
