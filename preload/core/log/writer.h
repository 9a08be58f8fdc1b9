/* The state that the parts of the log share: log.c takes records, flush.c writes a spool out, and
 * bound.c keeps the file within --log-max. No thread of the job's waits for the disk or for a
 * compaction while it holds a lock, and none waits without a deadline. */
#ifndef VRAMCAP_WRITER_H
#define VRAMCAP_WRITER_H

#include "core/base/lock.h"
#include "core/log/backlog.h"
#include "core/log/log.h"
#include "core/log/spool.h"

/* Always kept free, for the notes that say that the log fell behind or stopped. */
#define LAST_WORDS ((uint64_t)512)

struct writer {
    struct lock lock; /* guards all that is not atomic */
    struct lock disk; /* held while a spool is written, or the file is replaced */
    struct log_file file;
    struct spool *spool; /* null if the file is mapped */
    struct backlog backlog;
    uint64_t most;
    pid_t owner;
    bool is_leaving;       /* by exit or exec */
    atomic_bool is_behind; /* it would help if the job paused */
    atomic_uint progress;  /* for threads that wait */

    /* The old file and the new one share --log-max, so compaction starts at half of it. */
    uint64_t next;    /* the size at which it is due */
    uint64_t ceiling; /* of the old file while it runs */
    atomic_bool is_due;
    atomic_bool is_crowded;
    bool is_compacting;
    const char *replacement; /* its path, while there is one */
    int compaction_error;
    compact_function *compact;
};

extern struct writer writer;

/* These need the lock. */

uint64_t writer_size(void);
void writer_stop(const char *why);

/* Moves what it can of the backlog into the log, and tells the threads that wait. */
void writer_catch_up(void);

/* Hands the half that is being filled to the thread. False if the other is not yet written. */
bool flush_turn_spool(void);

void bound_compact_at(uint64_t size);

/* These take it. */

/* Writes out what the spool has now. The caller holds `disk`. */
void flush_spool(void);

/* Has that done, and waits up to `patience` for it. It starts the thread if `may_start`. */
void flush_await(uint64_t patience, bool may_start);

void bound_start_compaction(void);

#endif
