#include "record/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/message.h"
#include "base/proc.h"
#include "base/shield.h"
#include "base/size.h"
#include "base/thread.h"
#include "record/log_file.h"

/* Always kept free for the note that says why the log stopped. */
#define LAST_WORDS ((uint64_t)256)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct log_file file;
static atomic_bool is_on;
static atomic_uint_least64_t size_so_far;
static uint64_t most;
static pid_t owner;
static bool is_launcher;

bool log_is_on(void)
{
    return atomic_load_explicit(&is_on, memory_order_acquire);
}

static void commit(char *room, struct log_head head)
{
    uint64_t word;
    memcpy(&word, &head, sizeof word);
    __atomic_store_n((uint64_t *)room, word, __ATOMIC_RELEASE);
    file.end += head.size;
    atomic_store_explicit(&size_so_far, file.end, memory_order_relaxed);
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
    char *room = log_file_room(&file, size, most);
    if (room) {
        memcpy(room + sizeof(struct log_head), &last, sizeof last);
        commit(room, (struct log_head){LOG_NOTE, LOG_GPU_NONE, size});
        log_file_flush(&file);
    }
}

static void append(enum log_type type, uint16_t gpu, const void *body, size_t body_size,
                   const void *tail, size_t tail_size)
{
    size_t fixed = sizeof(struct log_head) + body_size;
    size_t kept = min_u64(tail_size, LOG_RECORD_MAX - fixed - 1);
    uint32_t size = (uint32_t)round_up(fixed + kept + (kept < tail_size), LOG_ALIGNMENT);
    if (file.end + size + LAST_WORDS + sizeof(struct log_head) > most) {
        stop("it reached --log-max");
        return;
    }
    char *room = log_file_room(&file, size + LAST_WORDS, most);
    if (!room) {
        stop(strerror(errno));
        return;
    }
    memcpy(room + sizeof(struct log_head), body, body_size);
    if (kept)
        memcpy(room + fixed, tail, kept);
    commit(room, (struct log_head){(uint16_t)type, gpu, size});
}

void log_write(enum log_type type, uint16_t gpu, const void *body, size_t body_size,
               const void *tail, size_t tail_size)
{
    if (!log_is_on())
        return;
    pthread_mutex_lock(&lock);
    if (is_on)
        append(type, gpu, body, body_size, tail, tail_size);
    pthread_mutex_unlock(&lock);
}

static void flush(void)
{
    if (is_on && !log_file_flush(&file))
        stop(strerror(errno));
}

void log_flush(void)
{
    if (!log_is_on() || file.is_mapped)
        return;
    pthread_mutex_lock(&lock);
    flush();
    pthread_mutex_unlock(&lock);
}

static void flush_in_time(void)
{
    while (log_is_on()) {
        nanosleep(&(struct timespec){.tv_nsec = (long)(250 * MILLISECOND)}, NULL);
        log_flush();
    }
}

void log_flush_soon(void)
{
    static atomic_flag has_thread;
    if (log_is_on() && !file.is_mapped && !atomic_flag_test_and_set(&has_thread))
        thread_start(flush_in_time);
}

uint64_t log_size(void)
{
    return atomic_load_explicit(&size_so_far, memory_order_relaxed);
}

void log_note(enum log_note_code code, const char *format, ...)
{
    static atomic_bool written[LOG_NOTE_CODE_COUNT];
    if (!log_is_on() || written[code] || atomic_exchange(&written[code], true))
        return;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct log_note note = {.code = code};
    LOG_RECORD_TEXT(LOG_NOTE, LOG_GPU_NONE, note, text);
    log_flush();
}

void log_write_if_safe(enum log_type type, const void *body, size_t size)
{
    if (!log_is_on() || getpid() != owner)
        return;
    for (int attempt = 0; pthread_mutex_trylock(&lock) != 0; attempt++) {
        if (attempt == 100)
            return;
        shield_pause(MILLISECOND);
    }
    if (is_on)
        append(type, LOG_GPU_NONE, body, size, NULL, 0);
    flush();
    pthread_mutex_unlock(&lock);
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
              const char *arguments, size_t arguments_size)
{
    if (!settings->log_dir)
        return;
    struct shield shield;
    shield_begin(&shield);
    struct log_header header = describe_process(role, token);
    char name[sizeof header.host + 32];
    snprintf(name, sizeof name, "%s%s.%u", role == LOG_ROLE_LAUNCHER ? "launcher." : "",
             header.host, header.pid);
    for (char *slash; (slash = strchr(name, '/'));)
        *slash = '_';
    char *folder;
    if (asprintf(&folder, "%s/%s", settings->log_dir, settings->job) < 0)
        folder = NULL;
    if (folder && log_file_create(&file, folder, name, settings->log_readers, &header)) {
        most = settings->log_max;
        owner = getpid();
        is_launcher = role == LOG_ROLE_LAUNCHER;
        is_on = true;
        write_command(settings->job, arguments, arguments_size);
        log_flush();
    } else {
        message("cannot write a log in %s: %s. The job goes on with its limits, but unlogged",
                settings->log_dir, strerror(errno));
    }
    free(folder);
    shield_end(&shield);
}
