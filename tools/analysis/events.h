/* Applies one record to the job. Memory grows with live blocks and distinct stacks, not events. */
#ifndef VRAMCAP_EVENTS_H
#define VRAMCAP_EVENTS_H

#include "analysis/job.h"

/* Whether the record's body starts with a time, by which it is ordered among other logs'. */
bool event_has_time(const struct record *record);

/* False if the record is damaged. Unknown types are skipped. */
bool event_apply(struct process *process, const struct record *record);

/* The process has ended, and what it held leaves its GPUs. */
void event_process_gone(struct process *process);

#endif
