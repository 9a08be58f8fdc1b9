/* The buffer of a log that cannot be mapped, as on a network disk. The job fills one half while a
 * thread writes the other. Under a launcher it lies in the launcher's memory, so that what a killed
 * process had not written can be rescued. */
#ifndef VRAMCAP_SPOOL_H
#define VRAMCAP_SPOOL_H

#include <limits.h>
#include <stdatomic.h>

#include "core/log/log_file.h"

enum {
    SPOOL_HALF = 512 << 10
};

struct spool {
    char path[PATH_MAX];
    uint64_t start_ticks;
    uint32_t pid;
    atomic_uint filling;
    struct spool_half {
        atomic_uint_least64_t used;
        atomic_uint_least64_t offset; /* in the file, once its write has begun; else 0 */
        char bytes[SPOOL_HALF + sizeof(struct log_head)];
    } halves[2];
};

/* `launcher` is the value of its variable, or null. Returns null without memory. */
struct spool *spool_open(const struct log_file *file, const char *launcher);

/* Writes a half at the file's end, and leaves the half for the caller to empty. */
bool spool_write(struct spool_half *half, const struct log_file *file);

/* Gives back the memory of a spool whose halves are empty. It stays usable. */
void spool_shrink(struct spool *spool);

/* In a launcher: makes the memory for its job's spools. Returns a descriptor, or -1. */
int spool_offer(void);

/* In a launcher: completes the logs of processes that have ended. */
void spool_rescue(int offered);

#endif
