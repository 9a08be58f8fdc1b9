/* A process's place in a distributed job, as its environment gives it. */
#ifndef VRAMCAP_RANK_H
#define VRAMCAP_RANK_H

/* Logs the ranks, and which GPUs the process sees. */
void rank_log(void);

#endif
