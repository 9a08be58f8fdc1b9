/* Samples the host memory of a tree of processes into the log, and holds it to --host-limit. The
 * launcher runs it from outside; with no launcher, a thread of the CUDA process does. */
#ifndef VRAMCAP_SAMPLER_H
#define VRAMCAP_SAMPLER_H

#include "core/base/table.h"
#include "core/base/util.h"
#include "core/config/settings.h"

#define SAMPLER_PERIOD (250 * MILLISECOND)

/* The name of the copy of a process that walks its heap. It is ours, and is not the
 * job's memory. */
#define SAMPLER_SPARED_NAME "vramcap-walk"

struct sampler {
    struct table members;
    uint32_t outsider; /* our own process, if only its children are the job */
    uint32_t spared;   /* a child that is not part of the job */
    bool only_follows; /* it keeps the list of members, for when it must take over */
    uint64_t limit;
    bool observes;
    uint64_t grace;

    bool has_changed;
    bool has_warned;
    uint64_t next_beat;
    bool was_near_limit;
    uint64_t next_walk;
    uint64_t most_walked; /* the highest sum of the counters at which pages were walked */
    uint64_t used;
    unsigned times_over;
    uint64_t kill_time; /* 0 until the job has been told to stop */
};

void sampler_init(struct sampler *sampler, const struct settings *settings);

/* Lifts the soft limit on address space that the host limit stands in for, and says so. */
void sampler_lift_soft_limit(const struct settings *settings);

/* Call it every SAMPLER_PERIOD. */
void sampler_tick(struct sampler *sampler);

/* If the job was told to stop, waits out the grace period for what is left of it. */
void sampler_finish(struct sampler *sampler);

/* For one that only followed: holds its members to the limit until they have all ended. */
void sampler_take_over(struct sampler *sampler);

#endif
