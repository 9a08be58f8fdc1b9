/* One compaction: the log is written again, smaller, beside itself, and then renamed over itself.
 * Until then the old file gets every record, so a kill at any point loses nothing. Failures return
 * false, with errno set. */
#ifndef VRAMCAP_COMPACT_H
#define VRAMCAP_COMPACT_H

#include "core/compact/plan.h"

struct compaction {
    struct keep keep;
    struct scan scan;
    struct plan plan;
    struct log_file out;
    uint64_t most; /* for `out` */
    uint64_t end;  /* of the old file, at the beginning */
};

/* These two need the log's lock. `compaction` starts zeroed, but for `keep`. */
bool compact_begin(struct compaction *compaction, struct log_file *file, uint64_t most);
bool compact_finish(struct compaction *compaction, struct log_file *file);

/* The long parts, which need none. `end` must have been flushed. */
bool compact_write(struct compaction *compaction, uint64_t log_max, bool is_tight);
bool compact_catch_up(struct compaction *compaction, uint64_t end);

/* Frees it, and removes the new file unless it has taken over. */
void compact_end(struct compaction *compaction);

#endif
