/* Records that wait in memory, in order, while the log is behind. It stays small by losing detail:
 * a free cancels its block, and a gauge, mark or refusal replaces the last of its kind. The caller
 * serialises calls. */
#ifndef VRAMCAP_BACKLOG_H
#define VRAMCAP_BACKLOG_H

#include "core/base/table.h"
#include "vramcap/log_format.h"

struct waiting {
    struct entry entry; /* the key is 0 unless a later record can cancel or replace it */
    struct waiting *prev;
    struct waiting *next;
    struct log_head head;
    uint64_t body[];
};

struct backlog {
    struct waiting *first;
    struct table keyed;
    uint64_t bytes; /* of memory */
};

/* Takes over a record that is from malloc. */
void backlog_add(struct backlog *backlog, struct waiting *record);
void backlog_drop(struct backlog *backlog, struct waiting *record);

#endif
