#include "core/base/lock.h"

#include "core/base/io_guard.h"
#include "core/base/util.h"

void lock_take(struct lock *lock)
{
    pthread_mutex_lock(&lock->mutex);
}

bool lock_try(struct lock *lock)
{
    return pthread_mutex_trylock(&lock->mutex) == 0;
}

void lock_give(struct lock *lock)
{
    pthread_mutex_unlock(&lock->mutex);
}

bool lock_take_if_safe(struct lock *lock)
{
    for (int attempt = 0; attempt < 200; attempt++) {
        if (lock_try(lock))
            return true;
        io_guard_pause(MILLISECOND);
    }
    return false;
}

void lock_reset(struct lock *lock)
{
    *lock = (struct lock)LOCK_INIT(lock->rank);
}
