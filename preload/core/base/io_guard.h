/* Keeps our own I/O from touching the job: inside a guard the thread cannot be cancelled, a
 * broken pipe or a file size limit is an error and not a signal, and errno is put back. */
#ifndef VRAMCAP_IO_GUARD_H
#define VRAMCAP_IO_GUARD_H

#include <signal.h>
#include <stdint.h>

struct io_guard {
    sigset_t mask;
    sigset_t pending;
    int cancel_state;
    int saved_errno;
};

void io_guard_begin(struct io_guard *guard);
void io_guard_end(const struct io_guard *guard);

/* Sleeps for a random time of up to `most` nanoseconds, without being a cancellation point. */
void io_guard_pause(uint64_t most);

#endif
