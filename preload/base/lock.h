/* A mutex that costs one atomic instruction where pthread's costs two, which is much of what a hook
 * adds. Giving it back is a plain store, so a sleeper could miss its wake-up; it therefore also
 * wakes by itself. A zeroed lock is free. It is no cancellation point, and keeps errno. */
#ifndef VRAMCAP_LOCK_H
#define VRAMCAP_LOCK_H

#include <stdatomic.h>
#include <stdbool.h>

struct lock {
    atomic_uint is_held;
    atomic_bool is_wanted;
};

/* In a job built with ThreadSanitizer, which sees our copies and frees but not our atomics. */
__attribute__((weak, visibility("default"))) void __tsan_acquire(void *address);
__attribute__((weak, visibility("default"))) void __tsan_release(void *address);

/* Gives up after about 100 ms: for exit and exec, which a signal handler may call with it held. */
bool lock_take_if_safe(struct lock *lock);

void lock_wait(struct lock *lock);
void lock_wake(struct lock *lock);

static inline bool lock_try(struct lock *lock)
{
    if (atomic_exchange_explicit(&lock->is_held, 1, memory_order_acquire))
        return false;
    if (__builtin_expect(__tsan_acquire != 0, 0))
        __tsan_acquire(lock);
    return true;
}

static inline void lock_take(struct lock *lock)
{
    if (__builtin_expect(!lock_try(lock), 0))
        lock_wait(lock);
}

static inline void lock_give(struct lock *lock)
{
    if (__builtin_expect(__tsan_release != 0, 0))
        __tsan_release(lock);
    atomic_store_explicit(&lock->is_held, 0, memory_order_release);
    if (__builtin_expect(atomic_load_explicit(&lock->is_wanted, memory_order_relaxed), 0))
        lock_wake(lock);
}

#endif
