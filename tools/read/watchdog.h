/* The last guard against a log that was made to be expensive. It ends the command, with a message,
 * once that has used more memory or processor time than logs of this size can honestly need. */
#ifndef VRAMCAP_WATCHDOG_H
#define VRAMCAP_WATCHDOG_H

#include <stdint.h>

/* Starts the watch, or extends it, for a log that takes this much disk. */
void watchdog_allow_for(uint64_t log_bytes);

/* For a forked child, which inherits no watch: allows this much beyond what it has used. */
void watchdog_restart(uint64_t bytes, uint64_t nanoseconds);

#endif
