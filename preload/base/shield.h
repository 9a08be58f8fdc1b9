/* Keeps our own I/O from touching the job: inside a shield the thread cannot be cancelled, a
 * broken pipe or a file size limit is an error and not a signal, and errno is put back. */
#ifndef VRAMCAP_SHIELD_H
#define VRAMCAP_SHIELD_H

#include <signal.h>
#include <stdint.h>

struct shield {
    sigset_t mask;
    sigset_t pending;
    int cancel_state;
    int saved_errno;
};

void shield_begin(struct shield *shield);
void shield_end(const struct shield *shield);

/* Sleeps for a random time of up to `most` nanoseconds, without being a cancellation point. */
void shield_pause(uint64_t most);

#endif
