#include "core/config/startup.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/config/option.h"

static struct {
    bool is_saved;
    struct timespec time;
    uint64_t pid;
    char texts[1792]; /* NAME=value, each with its zero; a further zero; the folder */
} saved;

/* The saving calls next to nothing, as each first call into libc costs a look-up and a page fault.
 * Returns what follows `start` in `text`, or null. */
static const char *after(const char *text, const char *start)
{
    for (; text && *start; text++, start++)
        if (*text != *start)
            return NULL;
    return text;
}

struct scheduler_jobs {
    const char *then;
    const char *slurm;
    const char *sge;
    const char *task;
};

static bool is_wanted(const char *entry, struct scheduler_jobs *jobs)
{
    const char *value;
    if ((value = after(entry, "VRAMCAP_SCHEDULER_JOB=")))
        jobs->then = value;
    else if ((value = after(entry, "SLURM_JOB_ID=")))
        jobs->slurm = value;
    else if ((value = after(entry, "JOB_ID=")))
        jobs->sge = value;
    else if ((value = after(entry, "SGE_TASK_ID=")))
        jobs->task = value;
    return value || after(entry, "VRAMCAP_") || after(entry, "CUDA_VISIBLE_DEVICES=");
}

/* When in doubt, settings.c is asked. */
static bool is_surely_the_same(const struct scheduler_jobs *jobs)
{
    if (!jobs->then || !(jobs->slurm || (jobs->sge && jobs->task)))
        return true;
    const char *rest =
        jobs->slurm ? after(after(jobs->then, "slurm-"), jobs->slurm)
                    : after(after(after(after(jobs->then, "sge-"), jobs->sge), "."), jobs->task);
    return rest && !*rest;
}

bool startup_save(void)
{
    char *at = saved.texts;
    const char *end = saved.texts + sizeof saved.texts - 2;
    struct scheduler_jobs jobs = {0};
    for (char **entry = environ; entry && *entry; entry++) {
        if (!is_wanted(*entry, &jobs))
            continue;
        for (const char *from = *entry; at < end && (*at++ = *from++);)
            continue;
    }
    int error = errno;
    saved.pid = (uint64_t)syscall(SYS_getpid);
    syscall(SYS_clock_gettime, CLOCK_REALTIME, &saved.time);
    saved.is_saved = at < end && is_surely_the_same(&jobs) &&
                     syscall(SYS_getcwd, at + 1, end - at) > 0 && at[1] == '/';
    errno = error;
    return saved.is_saved;
}

const char *startup_getenv(const char *name)
{
    if (!saved.is_saved)
        return option_getenv(name);
    const char *value = NULL;
    for (const char *entry = saved.texts; *entry && !value; entry += strlen(entry) + 1)
        value = option_entry_value(entry, name);
    return value;
}

const char *startup_folder(void)
{
    static char *asked;
    if (!saved.is_saved)
        return asked ? asked : (asked = getcwd(NULL, 0));
    const char *entry = saved.texts;
    while (*entry)
        entry += strlen(entry) + 1;
    return entry + 1;
}

struct startup_stamp startup_stamp(void)
{
    if (!saved.is_saved)
        return (struct startup_stamp){clock_read(CLOCK_REALTIME), (uint64_t)getpid()};
    return (struct startup_stamp){
        (uint64_t)saved.time.tv_sec * SECOND + (uint64_t)saved.time.tv_nsec, saved.pid};
}

char *startup_alloc(size_t size)
{
    static char arena[16 * sizeof saved.texts];
    static size_t used;
    if (size > sizeof arena - used)
        return calloc(size, 1);
    used += size;
    return arena + used - size;
}

char *startup_vformat(const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(NULL, 0, format, again);
    va_end(again);
    char *text = length < 0 ? NULL : startup_alloc((size_t)length + 1);
    if (text)
        vsnprintf(text, (size_t)length + 1, format, arguments);
    return text;
}

char *startup_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = startup_vformat(format, arguments);
    va_end(arguments);
    return text;
}
