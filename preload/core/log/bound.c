/* Keeps the log within --log-max: a thread writes a compacted file, and swaps it in. */
#include <errno.h>

#include "core/base/io_guard.h"
#include "core/base/thread.h"
#include "core/log/writer.h"

static keep_function *ask;
static bool is_tight;

void log_ask_before_compacting(keep_function *function)
{
    ask = function;
}

/* Once there is too little room for a second file, the log may use all of --log-max. */
void bound_compact_at(uint64_t size)
{
    bool has_room = size <= writer.most / 16 * 11;
    writer.next = has_room ? size : writer.most / 4 * 3;
    writer.ceiling = has_room ? size + writer.most / 16 : writer.most;
    writer.is_due = false;
}

/* Needs the lock. A failure costs no message: the old file is whole, and says so if it fills up. */
static void end(int error)
{
    bool tries_at_once = error == EFBIG && !is_tight;
    is_tight = error ? error == EFBIG : writer.file.end > writer.most / 3;
    writer.compaction_error = error;
    writer.is_compacting = false;
    writer.replacement = NULL;
    bound_compact_at(
        error ? max_u64(writer_size(), writer.next + (tries_at_once ? 0 : writer.most / 32))
              : writer.most / 2);
    writer_catch_up();
}

/* Takes both locks, with all that was logged before in the file. */
static void flush_and_lock(void)
{
    lock_take(&writer.disk);
    flush_spool();
    lock_take(&writer.lock);
}

static void unlock(void)
{
    lock_give(&writer.lock);
    lock_give(&writer.disk);
}

static bool begin(struct compaction *work)
{
    errno = ENOMEM;
    if (ask && !ask(&work->keep, is_tight))
        return false;
    flush_and_lock();
    if (writer.backlog.first) /* its records may name any stack */
        work->keep.frames.last = work->keep.texts.last = 0;
    writer.ceiling = max_u64(writer.ceiling, writer_size() + 2 * LAST_WORDS);
    work->in = writer.file;
    work->out_max = sub_u64(writer.most, writer.ceiling + LAST_WORDS);
    work->log_max = writer.most;
    work->is_tight = is_tight;
    unlock();
    if (!log_file_create_replacement(&work->out, &work->in))
        return false;
    lock_take(&writer.lock);
    writer.replacement = work->out.path;
    bool goes_on = log_is_on() && !writer.is_leaving;
    lock_give(&writer.lock);
    errno = ECANCELED;
    return goes_on;
}

/* Copies the records that the job has written to the old file meanwhile. */
static bool catch_up(struct compaction *work, uint64_t end)
{
    bool is_done = log_file_copy(&work->out, &work->in, end, work->out_max);
    work->in.end = end;
    return is_done;
}

/* Most of the catching up is done first. The rest keeps the job from a mapped file, but not from a
 * spool, whose records fit either file. Returns with both locks held. */
static int swap(struct compaction *work)
{
    flush_and_lock();
    uint64_t end = writer.file.end;
    unlock();
    int error = catch_up(work, end) ? 0 : errno;
    flush_and_lock();
    if (writer.spool)
        lock_give(&writer.lock);
    errno = ECANCELED;
    if (!error && !(log_is_on() && catch_up(work, writer.file.end) && log_file_finish(&work->out)))
        error = errno;
    if (writer.spool)
        lock_take(&writer.lock);
    if (!error) {
        struct log_file old = writer.file;
        writer.file = work->out;
        work->out = old;
    }
    return error;
}

/* The old file gets every record until the rename, so a kill at any point leaves a whole log. */
static void compact(void)
{
    static struct compaction work;
    work = (struct compaction){0};
    int error = begin(&work) && writer.compact(&work) ? 0 : errno;
    if (error)
        flush_and_lock();
    else
        error = swap(&work);
    /* A file that failed goes before the old one may grow into its room. */
    if (error) {
        writer.replacement = NULL;
        lock_give(&writer.lock);
        log_file_discard(&work.out);
        lock_take(&writer.lock);
    }
    end(error);
    unlock();
    log_file_discard(&work.out); /* with no lock, since dropping the old file's pages is slow */
    free(work.keep.frames.bits);
    free(work.keep.texts.bits);
}

void bound_start_compaction(void)
{
    lock_take(&writer.lock);
    bool starts = writer.is_due && !writer.is_compacting;
    writer.is_compacting |= starts;
    writer.is_due = false;
    lock_give(&writer.lock);
    struct io_guard guard;
    io_guard_begin(&guard);
    if (starts && !thread_start(compact)) {
        lock_take(&writer.lock);
        end(EAGAIN);
        lock_give(&writer.lock);
    }
    io_guard_end(&guard);
}
