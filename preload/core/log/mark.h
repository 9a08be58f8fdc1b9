/* The job's own labels. Until CUDA starts there is no log, so the first few wait for it. */
#ifndef VRAMCAP_MARK_H
#define VRAMCAP_MARK_H

void mark_add(const char *label);

/* Call it once the log is open. */
void mark_write_waiting(void);

#endif
