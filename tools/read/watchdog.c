#include "read/watchdog.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#include "core/base/proc.h"
#include "core/base/util.h"

#define MEMORY_FOR_ANY GIB
#define TIME_FOR_ANY (20 * SECOND)
#define TIME_FOR_A_BYTE (5 * SECOND / MIB)
#define ENDING " that logs of their size may take. One of them is damaged or hostile\n"

enum {
    MEMORY_FOR_A_BYTE = 128,
    MICROSECONDS_BETWEEN_CHECKS = 50000,
};

static atomic_uint_least64_t memory_max;
static atomic_uint_least64_t time_max;
static uint64_t page_size;

/* Resident, and backed by no file. */
static uint64_t memory_used(void)
{
    char text[128];
    uint64_t pages[3] = {0}; /* all, resident, and shared */
    size_t field = 0;
    proc_read("/proc/self/statm", text, sizeof text);
    for (const char *at = text; *at && field < COUNT_OF(pages); at++) {
        if (*at == ' ')
            field++;
        else
            pages[field] = pages[field] * 10 + (uint64_t)(*at - '0');
    }
    return sub_u64(pages[1], pages[2]) * page_size;
}

static void stop(const char *why)
{
    (void)!write(STDERR_FILENO, why, strlen(why));
    _exit(EXIT_FAILURE);
}

static void check(int number)
{
    (void)number;
    int saved = errno;
    if (memory_used() > memory_max)
        stop("vramcap: stopped: these logs need more than the memory" ENDING);
    if (clock_read(CLOCK_PROCESS_CPUTIME_ID) > time_max)
        stop("vramcap: stopped: these logs need more than the time" ENDING);
    errno = saved;
}

void watchdog_restart(uint64_t bytes, uint64_t nanoseconds)
{
    page_size = (uint64_t)getpagesize();
    memory_max = memory_used() + bytes;
    time_max = clock_read(CLOCK_PROCESS_CPUTIME_ID) + nanoseconds;
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, SIGPROF);
    sigaction(SIGPROF, &(struct sigaction){.sa_handler = check, .sa_flags = SA_RESTART}, NULL);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    struct timeval period = {.tv_usec = MICROSECONDS_BETWEEN_CHECKS};
    setitimer(ITIMER_PROF, &(struct itimerval){period, period}, NULL);
}

void watchdog_allow_for(uint64_t log_bytes)
{
    static uint64_t half_the_machine;
    if (!time_max) {
        watchdog_restart(MEMORY_FOR_ANY, TIME_FOR_ANY);
        half_the_machine = (uint64_t)sysconf(_SC_PHYS_PAGES) / 2 * page_size;
    }
    memory_max =
        min_u64(add_u64(memory_max, mul_u64(log_bytes, MEMORY_FOR_A_BYTE)), half_the_machine);
    time_max = add_u64(time_max, mul_u64(log_bytes, TIME_FOR_A_BYTE));
}
