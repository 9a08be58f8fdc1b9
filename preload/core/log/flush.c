/* Writes the spool to the disk, on a thread of ours where there can be one. */
#include <errno.h>
#include <unistd.h>

#include "core/base/io_guard.h"
#include "core/base/thread.h"
#include "core/log/writer.h"

#define PERIOD (250 * MILLISECOND)

static atomic_bool has_thread;
static atomic_uint call;
static atomic_uint rounds_begun;
static atomic_uint rounds_ended;

bool flush_turn_spool(void)
{
    struct spool *spool = writer.spool;
    if (spool->halves[!spool->filling].used)
        return false;
    spool->filling = !spool->filling;
    thread_wake(&call);
    return true;
}

/* After a failure, the half is tried once more with the note that says so. */
static void write_half(void)
{
    struct spool *spool = writer.spool;
    lock_take(&writer.lock);
    if (!spool->halves[!spool->filling].used && spool->halves[spool->filling].used)
        spool->filling = !spool->filling;
    struct spool_half *half = &spool->halves[!spool->filling];
    bool has_work = half->used;
    lock_give(&writer.lock);
    if (!has_work)
        return;
    int error = spool_write(half, &writer.file) ? 0 : errno;
    lock_take(&writer.lock);
    if (error) {
        writer_stop(strerror(error));
    } else {
        writer.file.end += half->used;
        half->used = 0;
        half->offset = 0;
    }
    writer_catch_up();
    lock_give(&writer.lock);
}

void flush_spool(void)
{
    struct io_guard guard;
    io_guard_begin(&guard);
    bool was_on = log_is_on();
    unsigned round = ++rounds_begun;
    for (int i = 0; writer.spool && i < (was_on && !log_is_on() ? 4 : 2); i++)
        write_half();
    rounds_ended = round;
    thread_wake(&writer.progress);
    io_guard_end(&guard);
}

static void flush_until_the_end(void)
{
    for (bool goes_on = true; goes_on;) {
        unsigned seen = call;
        has_thread = goes_on = log_is_on() && !thread_is_ending();
        lock_take(&writer.disk);
        flush_spool();
        lock_give(&writer.disk);
        if (goes_on)
            thread_wait(&call, seen, PERIOD);
    }
}

/* With no thread, the first record that comes after each period does the writing. */
static void flush_here(bool is_urgent)
{
    static atomic_uint_least64_t next;
    if ((is_urgent || writer.is_behind || clock_now() >= next) && lock_take_if_safe(&writer.disk)) {
        next = clock_now() + PERIOD;
        flush_spool();
        lock_give(&writer.disk);
    }
}

void flush_await(uint64_t patience, bool may_start)
{
    static atomic_int tried_by;
    static atomic_uint slow_round;
    if (may_start && tried_by != writer.owner &&
        atomic_exchange(&tried_by, writer.owner) != writer.owner) {
        has_thread = true;
        if (!thread_start(flush_until_the_end))
            has_thread = false;
    }
    if (!has_thread) {
        flush_here(patience);
        return;
    }
    /* Once a write has outlasted a wait, nobody waits until it has ended. */
    if (!patience || (may_start && (int)(slow_round - rounds_ended) > 0))
        return;
    unsigned round = rounds_begun + 1;
    thread_wake(&call);
    for (uint64_t deadline = clock_now() + patience;;) {
        unsigned seen = writer.progress;
        if ((int)(round - rounds_ended) <= 0)
            return;
        if (clock_now() >= deadline)
            break;
        thread_wait(&writer.progress, seen, sub_u64(deadline, clock_now()));
    }
    slow_round = round;
}
