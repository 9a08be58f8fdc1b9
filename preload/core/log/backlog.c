#include "core/log/backlog.h"

#include <stdlib.h>
#include <utlist.h>

#include "core/base/util.h"

static uint64_t key_of(const struct waiting *record)
{
    const void *body = record->body;
    uint64_t family =
        hash_word(record->head.type == LOG_FREE ? LOG_ALLOC : record->head.type, record->head.gpu);
    /* A block's or a gauge's id follows its time. */
    switch (record->head.type) {
    case LOG_ALLOC:
        return hash_word(family + ((const struct log_alloc *)body)->kind, record->body[1]);
    case LOG_FREE:
        return hash_word(family + ((const struct log_free *)body)->kind, record->body[1]);
    case LOG_GAUGE:
        return hash_word(family + ((const struct log_gauge *)body)->kind, record->body[1]);
    case LOG_REFUSAL:
    case LOG_OVERSHOOT:
        return hash_word(family, ((const struct log_refusal *)body)->scope);
    default:
        return record->head.type == LOG_MARK ? family : 0;
    }
}

static void unkey(struct backlog *backlog, struct waiting *record)
{
    if (record->entry.key)
        table_remove(&backlog->keyed, &record->entry);
    record->entry.key = 0;
}

void backlog_drop(struct backlog *backlog, struct waiting *record)
{
    unkey(backlog, record);
    DL_DELETE(backlog->first, record);
    backlog->bytes -= sizeof *record + record->head.size;
    free(record);
}

void backlog_add(struct backlog *backlog, struct waiting *record)
{
    uint64_t key = key_of(record);
    struct waiting *earlier = key ? table_find(&backlog->keyed, key) : NULL;
    bool is_free = record->head.type == LOG_FREE;
    /* Blocks that share a page may be charged one amount and credited another. */
    bool cancels = earlier && is_free &&
                   ((const struct log_alloc *)earlier->body)->charge ==
                       ((const struct log_free *)record->body)->credit;
    if (earlier && (cancels || earlier->head.type != LOG_ALLOC))
        backlog_drop(backlog, earlier);
    else if (earlier)
        unkey(backlog, earlier);
    if (cancels) {
        free(record);
        return;
    }
    if (!key || is_free || !table_add(&backlog->keyed, &record->entry, key))
        record->entry.key = 0;
    DL_APPEND(backlog->first, record);
    backlog->bytes += sizeof *record + record->head.size;
}
