/* Host memory: the samples of each of a job's processes, whether or not it used CUDA. */
#ifndef VRAMCAP_HOST_H
#define VRAMCAP_HOST_H

#include "replay/job.h"

/* Takes a host sample, a total or a reservation. False if it is damaged. */
bool host_apply(struct process *writer, const struct record *record);

/* Null if the process was never sampled. */
struct task *host_task_of(const struct process *process);

/* Its log has ended with no word of the process's end, which a sampler may yet give. */
void host_note_silence(struct process *process);

#endif
