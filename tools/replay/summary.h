/* What can be worked out only when the replay is over: endings, totals, labels and names. */
#ifndef VRAMCAP_SUMMARY_H
#define VRAMCAP_SUMMARY_H

#include "replay/job.h"

void summary_complete(struct job *job);

#endif
