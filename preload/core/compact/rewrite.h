/* Writes the compacted log: the records that the plan keeps, as they were, and sums of the rest. */
#ifndef VRAMCAP_REWRITE_H
#define VRAMCAP_REWRITE_H

#include "core/compact/plan.h"

/* On failure it sets errno: EFBIG if `out` would grow past `max_size`. */
bool rewrite_log(const struct plan *plan, struct scan *scan, struct log_file *out,
                 uint64_t max_size);

#endif
