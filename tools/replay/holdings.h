/* What each site holds, as blocks come and go. Memory grows with live blocks and distinct stacks,
 * not with events. Each returns false if the record is damaged. */
#ifndef VRAMCAP_HOLDINGS_H
#define VRAMCAP_HOLDINGS_H

#include "replay/job.h"

bool holdings_alloc(struct usage *usage, const struct log_alloc *body);
bool holdings_free(struct usage *usage, const struct log_free *body);
bool holdings_gauge(struct usage *usage, const struct log_gauge *body);
bool holdings_refusal(struct usage *usage, enum log_type type, const struct log_refusal *body);

/* What stands for the records that compaction dropped. */
bool holdings_span(struct usage *usage, const struct log_span *body);
bool holdings_charge(struct usage *usage, const struct log_charge *body);
bool holdings_site(struct usage *usage, const struct log_site *body);

/* From here on the log has no tensors, so none is known to be held. */
void holdings_drop_tensors(struct process *process);

/* The process has ended, and what it held leaves its GPUs. */
void holdings_drop_process(struct process *process);

#endif
