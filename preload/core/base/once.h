/* pthread_once with signals held back, since a handler that starts a program would wait for the
 * work that it had interrupted. A zeroed one has not run. */
#ifndef VRAMCAP_ONCE_H
#define VRAMCAP_ONCE_H

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>

struct once {
    pthread_once_t control;
    atomic_bool is_done;
};

static inline void once_run(struct once *once, void (*work)(void))
{
    if (once->is_done)
        return;
    sigset_t all;
    sigset_t old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    pthread_once(&once->control, work);
    once->is_done = true;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

#endif
