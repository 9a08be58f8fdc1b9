/* Applies one record to the job. */
#ifndef VRAMCAP_EVENTS_H
#define VRAMCAP_EVENTS_H

#include "replay/job.h"

/* False if the record is damaged. Unknown types are skipped. */
bool event_apply(struct process *process, const struct record *record);

#endif
