#include "base/shield.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/util.h"

static const int caused_by_writes[] = {SIGPIPE, SIGXFSZ};

void shield_begin(struct shield *shield)
{
    shield->saved_errno = errno;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &shield->cancel_state);
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(caused_by_writes); i++)
        sigaddset(&blocked, caused_by_writes[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &shield->mask);
    sigpending(&shield->pending);
}

void shield_end(const struct shield *shield)
{
    sigset_t pending;
    sigpending(&pending);
    for (size_t i = 0; i < COUNT_OF(caused_by_writes); i++) {
        int number = caused_by_writes[i];
        if (!sigismember(&pending, number) || sigismember(&shield->pending, number))
            continue;
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        sigtimedwait(&one, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &shield->mask, NULL);
    pthread_setcancelstate(shield->cancel_state, NULL);
    errno = shield->saved_errno;
}

void shield_pause(uint64_t most)
{
    struct timespec pause = {.tv_nsec = (long)(hash_word(0, clock_now()) % most)};
    syscall(SYS_nanosleep, &pause, NULL);
}
