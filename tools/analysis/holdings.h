/* What each site holds, as blocks come and go. Memory grows with live blocks and distinct stacks,
 * not with events. Each returns false if the record's body is null or damaged. */
#ifndef VRAMCAP_HOLDINGS_H
#define VRAMCAP_HOLDINGS_H

#include "analysis/job.h"

bool holdings_alloc(struct usage *usage, const struct log_alloc *body);
bool holdings_free(struct usage *usage, const struct log_free *body);
bool holdings_gauge(struct usage *usage, const struct log_gauge *body);
bool holdings_refusal(struct usage *usage, enum log_type type, const struct log_refusal *body);

/* From here on the log has no tensors, so none is known to be held. */
void holdings_drop_tensors(struct process *process);

/* The process has ended, and what it held leaves its GPUs. */
void holdings_drop_process(struct process *process);

#endif
