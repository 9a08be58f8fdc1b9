#include "core/log/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "core/base/io_guard.h"
#include "core/base/lock.h"
#include "core/base/message.h"
#include "core/base/proc.h"
#include "core/base/text.h"
#include "core/base/thread.h"
#include "core/log/rank.h"

/* Always kept free for the note that says why the log stopped. */
#define LAST_WORDS ((uint64_t)256)
#define FLUSH_PERIOD (250 * MILLISECOND)

static struct lock lock = LOCK_INIT(LOCK_LOG);
static struct log_file file;
static atomic_bool is_on;
static atomic_bool is_buffered;
static atomic_bool is_crowded;
static uint64_t most;
static pid_t owner;
static bool is_launcher;
static bool is_leaving; /* by exit or exec */

/* The old file and the new one share --log-max, so compaction starts at half of it. While it runs,
 * the old file may grow by a sixteenth; past that, writers wait. Guarded by the lock. */
static struct {
    struct compaction *running;
    compact_function *compact;
    keep_function *ask;
    uint64_t next;    /* the size at which it is due */
    uint64_t ceiling; /* of the old file */
    atomic_bool is_due;
    bool is_tight;
    int error;
} compaction;

bool log_is_on(void)
{
    return is_on;
}

bool log_is_crowded(void)
{
    return is_crowded;
}

static void stop(const char *why)
{
    is_on = false;
    if (!is_launcher) /* the job's own processes have said it */
        message("the log %s stops here: %s. The job goes on, with its limits", file.path, why);
    struct {
        struct log_note note;
        char text[LAST_WORDS - 3 * sizeof(struct log_head)];
    } last = {.note.code = LOG_NOTE_LOG_STOPPED};
    snprintf(last.text, sizeof last.text, "The log stopped before the process did: %s.", why);
    uint32_t size = sizeof(struct log_head) + sizeof last;
    char *room = log_file_room(&file, size, compaction.ceiling);
    if (room) {
        memcpy(room + sizeof(struct log_head), &last, sizeof last);
        log_file_commit(&file, room, (struct log_head){LOG_NOTE, LOG_GPU_NONE, size});
        log_file_flush(&file);
    }
}

static void flush(void)
{
    if (is_on && !log_file_flush(&file))
        stop(strerror(errno));
}

/* Once there is too little room for a second file, the log may use all of --log-max. */
static void compact_at(uint64_t size)
{
    bool has_room = size <= most / 16 * 11;
    compaction.next = has_room ? size : most / 4 * 3;
    compaction.ceiling = has_room ? size + most / 16 : most;
    compaction.is_due = false;
}

/* For a record that would take the file past `compaction.next`. False if the log has stopped. */
static bool make_way(uint64_t size, bool may_wait)
{
    while (may_wait && compaction.running && file.end + size > compaction.ceiling) {
        lock_give(&lock);
        io_guard_pause(MILLISECOND);
        lock_take(&lock);
    }
    if (file.end + size <= compaction.next || !is_on)
        return is_on;
    if (compaction.ceiling == most)
        is_crowded = true;
    else if (!compaction.running)
        compaction.is_due = true;
    if (file.end + size <= most)
        return true;
    char why[128] = "it reached --log-max";
    if (compaction.error)
        snprintf(why, sizeof why, "it reached --log-max, and could not be compacted (%.60s)",
                 compaction.error == EFBIG ? "what is held does not fit"
                                           : strerror(compaction.error));
    stop(why);
    return false;
}

static void append(struct log_head head, const void *body, size_t body_size, const void *tail,
                   size_t tail_size, bool may_wait)
{
    size_t fixed = sizeof head + body_size;
    size_t kept = min_u64(tail_size, LOG_RECORD_MAX - fixed - 1);
    head.size = (uint32_t)round_up(fixed + kept + (kept < tail_size), LOG_ALIGNMENT);
    uint64_t needed = head.size + LAST_WORDS + sizeof head;
    if (!is_on || (file.end + needed > compaction.next && !make_way(needed, may_wait)))
        return;
    char *room = log_file_room(&file, head.size + LAST_WORDS, compaction.ceiling);
    if (!room) {
        stop(strerror(errno));
        return;
    }
    memcpy(room + sizeof head, body, body_size);
    if (kept)
        memcpy(room + fixed, tail, kept);
    log_file_commit(&file, room, head);
}

void log_write(enum log_type type, uint16_t gpu, const void *body, size_t body_size,
               const void *tail, size_t tail_size)
{
    if (!is_on)
        return;
    lock_take(&lock);
    append((struct log_head){(uint16_t)type, gpu, 0}, body, body_size, tail, tail_size, true);
    lock_give(&lock);
}

/* Returns the size of the file. */
static uint64_t lock_and_flush(void)
{
    lock_take(&lock);
    flush();
    uint64_t end = file.end;
    lock_give(&lock);
    return end;
}

/* Unlocks. A failure costs no message: the old file is whole, and says so itself if it fills up. */
static void end_compaction(struct compaction *work, bool has_succeeded)
{
    compaction.error = has_succeeded ? 0 : errno;
    bool tries_at_once = compaction.error == EFBIG && !compaction.is_tight;
    compaction.is_tight = has_succeeded ? file.end > most / 3 : errno == EFBIG;
    if (!has_succeeded)
        log_file_discard(&work->out);
    compaction.running = NULL;
    compact_at(has_succeeded
                   ? most / 2
                   : max_u64(file.end, compaction.next + (tries_at_once ? 0 : most / 32)));
    lock_give(&lock);
    log_file_discard(
        &work->out); /* outside the lock, since dropping the old file's pages is slow */
    free(work->keep.frames.bits);
    free(work->keep.texts.bits);
    free(work);
}

/* Copies the records that the job has written to the old file meanwhile. */
static bool catch_up(struct compaction *work, uint64_t end)
{
    bool is_done = log_file_copy(&work->out, &work->in, end, work->out_max);
    work->in.end = end;
    return is_done;
}

/* The old file gets every record until the rename, so a kill at any point loses nothing. Most of
 * the catching up is done before the lock is taken, so that writers hardly wait. */
static void compact(void)
{
    struct compaction *work = compaction.running;
    bool is_ok = compaction.compact(work) && catch_up(work, lock_and_flush());
    int error = errno;
    lock_take(&lock);
    flush();
    errno = error;
    end_compaction(work, is_ok && is_on && catch_up(work, file.end) &&
                             log_file_replace(&file, &work->out));
}

/* This asks what to keep before the compaction counts as running. From then on a writer may wait
 * for it while holding a lock that the answer needs. */
static bool begin_compaction(struct compaction *work)
{
    bool is_known = !compaction.ask || compaction.ask(&work->keep, compaction.is_tight);
    lock_take(&lock);
    flush();
    compaction.ceiling = max_u64(compaction.ceiling, file.end + 2 * LAST_WORDS);
    work->in = file;
    work->out_max = sub_u64(most, compaction.ceiling + LAST_WORDS);
    work->log_max = most;
    work->is_tight = compaction.is_tight;
    errno = is_known ? ECANCELED : ENOMEM;
    if (!is_known || !is_on || is_leaving || !log_file_create_replacement(&work->out, &file)) {
        end_compaction(work, false);
        return false;
    }
    compaction.running = work;
    compaction.is_due = false;
    lock_give(&lock);
    return true;
}

static void start_compaction(void)
{
    /* Other threads wait here, or they could fill the log while the first is held up. */
    static struct lock starting = LOCK_INIT(LOCK_LOG_START);
    if (!lock_take_if_safe(&starting))
        return;
    struct io_guard guard;
    io_guard_begin(&guard);
    struct compaction *work = compaction.is_due ? calloc(1, sizeof *work) : NULL;
    if (work && begin_compaction(work) && !thread_start(compact))
        compact();
    io_guard_end(&guard);
    lock_give(&starting);
}

void log_ask_before_compacting(keep_function *ask)
{
    compaction.ask = ask;
}

static void flush_if_buffered(void)
{
    if (is_on && is_buffered)
        lock_and_flush();
}

void log_flush(void)
{
    flush_if_buffered();
    if (is_on && compaction.is_due)
        start_compaction();
}

static atomic_bool has_flusher;

static void flush_periodically(void)
{
    for (bool goes_on = true; goes_on && is_on; flush_if_buffered())
        has_flusher = goes_on = thread_rest(FLUSH_PERIOD);
}

void log_flush_soon(void)
{
    static atomic_flag was_tried;
    static atomic_uint_least64_t next;
    if (!is_on)
        return;
    if (is_buffered && !has_flusher && !atomic_flag_test_and_set(&was_tried))
        has_flusher = thread_start(flush_periodically);
    /* With no thread, the first record that comes after each period does the flushing. */
    if (is_buffered && !has_flusher && clock_now() >= next) {
        next = clock_now() + FLUSH_PERIOD;
        flush_if_buffered();
    }
    if (compaction.is_due)
        start_compaction();
}

void log_note(enum log_note_code code, const char *format, ...)
{
    static atomic_bool written[LOG_NOTE_CODE_COUNT];
    if (!is_on || atomic_exchange(&written[code], true))
        return;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct log_note note = {.code = code};
    LOG_RECORD_TEXT(LOG_NOTE, LOG_GPU_NONE, note, text);
    flush_if_buffered();
}

void log_write_if_safe(enum log_type type, const void *body, size_t size)
{
    if (!is_on || getpid() != owner || !lock_take_if_safe(&lock))
        return;
    append((struct log_head){(uint16_t)type, LOG_GPU_NONE, 0}, body, size, NULL, 0, false);
    flush();
    if (type == LOG_STATE)
        is_leaving = ((const struct log_state *)body)->code != LOG_STATE_RUNNING;
    if (is_leaving && compaction.running) /* or its file would stay behind */
        unlink(compaction.running->out.path);
    lock_give(&lock);
}

void log_state(enum log_state_code code, uint32_t value)
{
    log_write_if_safe(LOG_STATE, &(struct log_state){clock_now(), code, value},
                      sizeof(struct log_state));
}

void log_forget(void)
{
    is_on = false;
}

static struct log_header describe_process(enum log_role role, uint64_t token)
{
    struct log_header header = {
        .magic = LOG_MAGIC,
        .version = LOG_VERSION,
        .size = sizeof header,
        .wall_time = clock_read(CLOCK_REALTIME),
        .time = clock_now(),
        .token = token,
        .start_ticks = proc_start_ticks((uint32_t)getpid()),
        .pid_namespace = proc_pid_namespace(),
        .pid = (uint32_t)getpid(),
        .parent_pid = (uint32_t)getppid(),
        .uid = getuid(),
        .role = role,
    };
    proc_boot_id(header.boot_id);
    gethostname(header.host, sizeof header.host - 1);
    return header;
}

static void write_command(const char *job, const char *arguments, size_t arguments_size)
{
    char *folder = getcwd(NULL, 0);
    char *texts = malloc(strlen(job) + (folder ? strlen(folder) : 0) + 2 + arguments_size);
    if (texts) {
        char *at = stpcpy(stpcpy(texts, job) + 1, folder ? folder : "") + 1;
        memcpy(at, arguments, arguments_size);
        struct log_command command = {0};
        for (size_t i = 0; i < arguments_size; i++)
            command.arguments += !arguments[i] || i + 1 == arguments_size;
        log_write(LOG_COMMAND, LOG_GPU_NONE, &command, sizeof command, texts,
                  (size_t)(at - texts) + arguments_size);
    }
    free(texts);
    free(folder);
}

void log_open(const struct settings *settings, enum log_role role, uint64_t token,
              const char *arguments, size_t arguments_size, compact_function *compactor)
{
    if (!settings->log_dir)
        return;
    struct io_guard guard;
    io_guard_begin(&guard);
    struct log_header header = describe_process(role, token);
    char name[sizeof header.host + 32];
    snprintf(name, sizeof name, "%s%s.%u", role == LOG_ROLE_LAUNCHER ? "launcher." : "",
             header.host, header.pid);
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '_';
    char *folder = text_printf("%s/%s", settings->log_dir, settings->job);
    if (folder && log_file_create(&file, folder, name, settings->log_readers, &header)) {
        most = settings->log_max;
        owner = getpid();
        is_launcher = role == LOG_ROLE_LAUNCHER;
        is_buffered = !file.is_mapped;
        compaction.compact = compactor;
        compact_at(most / 2);
        is_on = true;
        write_command(settings->job, arguments, arguments_size);
        rank_log();
        flush_if_buffered();
    } else {
        message("cannot write a log in %s: %s. The job goes on with its limits, but unlogged",
                settings->log_dir, strerror(errno));
    }
    free(folder);
    io_guard_end(&guard);
}
