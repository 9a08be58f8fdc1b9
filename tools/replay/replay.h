/* Plays a job's logs together, in order of time, in one pass. */
#ifndef VRAMCAP_REPLAY_H
#define VRAMCAP_REPLAY_H

#include "read/locate.h"
#include "replay/job.h"

/* `job` starts zeroed, but for what is set beforehand. A log that cannot be opened costs a note;
 * false, after a message, if none can. */
bool replay_job(struct job *job, const struct paths *logs);

#endif
