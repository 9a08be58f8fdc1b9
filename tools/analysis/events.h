/* Applies one record to the job. */
#ifndef VRAMCAP_EVENTS_H
#define VRAMCAP_EVENTS_H

#include "analysis/job.h"

/* Whether the record's body starts with a time, by which it is ordered among other logs'. */
bool event_has_time(const struct record *record);

/* False if the record is damaged. Unknown types are skipped. */
bool event_apply(struct process *process, const struct record *record);

#endif
