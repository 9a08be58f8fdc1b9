#include "core/compact/compact.h"

#include "core/base/util.h"
#include "core/compact/rewrite.h"

bool compact_begin(struct compaction *compaction, struct log_file *file, uint64_t most)
{
    compaction->most = most;
    compaction->end = file->end;
    return log_file_flush(file) && scan_open(&compaction->scan, file) &&
           log_file_create_heir(&compaction->out, file);
}

bool compact_write(struct compaction *compaction, uint64_t log_max, bool is_tight)
{
    struct plan_limits limits = {
        .recent = compaction->end - (is_tight ? 0 : log_max / 16),
        .end = compaction->end,
        .checkpoints = log_max / (is_tight ? 64 : 16),
        .spans = log_max / 32,
    };
    struct plan *plan = &compaction->plan;
    plan->keep = &compaction->keep;
    plan->start = compaction->out.header.time;
    return plan_make(plan, &compaction->scan, &limits) &&
           rewrite_all(plan, &compaction->scan, compaction->end, &compaction->out,
                       compaction->most);
}

bool compact_catch_up(struct compaction *compaction, uint64_t end)
{
    return rewrite_rest(&compaction->scan, end, &compaction->out, compaction->most) &&
           log_file_flush(&compaction->out);
}

bool compact_finish(struct compaction *compaction, struct log_file *file)
{
    return compact_catch_up(compaction, file->end) && log_file_succeed(&compaction->out, file);
}

void compact_end(struct compaction *compaction)
{
    log_file_discard(&compaction->out);
    plan_free(&compaction->plan);
    scan_close(&compaction->scan);
    free(compaction->keep.frames.bits);
    free(compaction->keep.texts.bits);
    free(compaction);
}
