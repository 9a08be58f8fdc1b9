/* One label for each GPU, whatever number each process knows it by. */
#ifndef VRAMCAP_LABELS_H
#define VRAMCAP_LABELS_H

#include "replay/job.h"

/* Numbers and labels the job's cards, and sorts them by host and number. */
void labels_assign(struct job *job);

#endif
