#include "base/lock.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/shield.h"
#include "base/util.h"

static void futex(struct lock *lock, int operation, const struct timespec *timeout)
{
    int saved = errno;
    syscall(SYS_futex, &lock->is_held, operation, 1, timeout);
    errno = saved;
}

/* The flag is left raised on success, since others may still sleep. */
COLD void lock_wait(struct lock *lock)
{
    for (lock->is_wanted = true; !lock_try(lock); lock->is_wanted = true)
        futex(lock, FUTEX_WAIT_PRIVATE, &(struct timespec){.tv_nsec = 10 * MILLISECOND});
}

bool lock_take_if_safe(struct lock *lock)
{
    for (int attempt = 0; attempt < 200; attempt++) {
        if (lock_try(lock))
            return true;
        shield_pause(MILLISECOND);
    }
    return false;
}

COLD void lock_wake(struct lock *lock)
{
    lock->is_wanted = false;
    futex(lock, FUTEX_WAKE_PRIVATE, NULL);
}
