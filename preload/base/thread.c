#include "base/thread.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    CALL_CLOSE_RANGE = 436, /* on every architecture, from Linux 5.9 */
    CLOSE_AFTER_UNSHARING = 2,
};

static void *begin(void *work)
{
    prctl(PR_SET_NAME, "vramcap");
    if (syscall(CALL_CLOSE_RANGE, STDERR_FILENO + 1, ~0U, CLOSE_AFTER_UNSHARING) == 0) {
        close(STDIN_FILENO);
        close(STDOUT_FILENO);
    }
    ((void (*)(void))work)();
    return NULL;
}

bool thread_start(void (*work)(void))
{
    sigset_t all;
    sigset_t old;
    pthread_t thread;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    bool has_started = pthread_create(&thread, NULL, begin, (void *)work) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (has_started)
        pthread_detach(thread);
    return has_started;
}
