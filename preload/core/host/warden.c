#include "core/host/warden.h"

#include <stdlib.h>
#include <unistd.h>

#include "core/base/proc.h"
#include "core/base/size.h"
#include "core/base/thread.h"
#include "core/host/measure.h"
#include "core/host/sampler.h"
#include "core/log/log.h"

enum {
    ANCESTORS_MAX = 256
};

static struct sampler sampler;
static void (*own_chore)(void);
static uint32_t launcher; /* 0 once there is none */
static uint64_t launcher_start;
static atomic_int owner;

/* The variable also reaches processes that a scheduler starts elsewhere, out of the launcher's
 * sight. */
static uint32_t find_launcher(void)
{
    const char *text = settings_get()->values[OPTION_LAUNCHER];
    uint32_t named = text ? (uint32_t)strtoul(text, NULL, 10) : 0;
    struct log_host ancestor = {.parent_pid = (uint32_t)getppid()};
    for (int i = 0; named && i < ANCESTORS_MAX; i++) {
        ancestor.pid = ancestor.parent_pid;
        if (!measure_counters(&ancestor))
            break;
        if (ancestor.pid == named)
            return strcmp(ancestor.name, "vramcap") == 0 ? named : 0;
    }
    return 0;
}

static void do_round(void)
{
    if (launcher && proc_start_ticks(launcher) != launcher_start)
        launcher = 0;
    if (!launcher)
        sampler_tick(&sampler);
    if (own_chore)
        own_chore();
}

static void do_rounds(void)
{
    do
        do_round();
    while (thread_rest(SAMPLER_PERIOD));
}

/* The two that are left in the end are this one and the dead main thread. */
static void do_rounds_while_others_run(void)
{
    do {
        do_round();
        thread_rest(SAMPLER_PERIOD);
    } while (measure_threads() > 2);
}

static void check(bool has_started)
{
    if (!has_started && sampler.limit != SIZE_NONE && !launcher)
        log_warn(LOG_NOTE_LIMIT_LAPSED,
                 "cannot start a thread, so --host-limit is not enforced in this process.");
}

void warden_outlive_main(void)
{
    if (owner == getpid() && sampler.limit != SIZE_NONE)
        check(thread_outlive_main(do_rounds_while_others_run));
}

void warden_start(void (*chore)(void))
{
    sampler_init(&sampler, settings_get());
    own_chore = chore;
    launcher = find_launcher();
    launcher_start = proc_start_ticks(launcher);
    owner = getpid();
    if (thread_is_ending())
        warden_outlive_main();
    else if (chore || sampler.limit != SIZE_NONE || (log_is_on() && !launcher))
        check(thread_start(do_rounds));
}
