#include "core/compact/compact.h"

#include <errno.h>

#include "core/compact/rewrite.h"

bool compact_log(struct compaction *work)
{
    struct plan_limits limits = {
        .recent = work->in.end - (work->is_tight ? 0 : work->log_max / 16),
        .checkpoints = work->log_max / (work->is_tight ? 64 : 16),
        .spans = work->log_max / 32,
    };
    struct plan plan = {.keep = &work->keep, .start = work->in.header.time};
    struct scan scan;
    bool is_done = scan_open(&scan, &work->in) && plan_make(&plan, &scan, &limits) &&
                   rewrite_log(&plan, &scan, &work->out, work->out_max);
    int error = errno;
    plan_free(&plan);
    scan_close(&scan);
    errno = error;
    return is_done;
}
