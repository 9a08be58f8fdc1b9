/* Reads this process's own log back, in chunks, for compaction. It keeps no descriptor. Failures
 * return false, with errno set. */
#ifndef VRAMCAP_SCAN_H
#define VRAMCAP_SCAN_H

#include "core/log/log_file.h"

struct scan_position {
    uint64_t offset;
    uint64_t index; /* records are counted from 1 */
};

struct scan {
    const struct log_file *file;
    struct scan_position *chunks; /* where each starts */
    size_t chunk_count;
    char *buffer;
};

/* The record is at least as long as its type needs, and the visitor may change it. Returning false
 * stops the scan. */
typedef bool scan_visitor(void *context, struct log_head *head, struct scan_position position);

#define SCAN_BODY(type, head) ((struct type *)((head) + 1))

bool scan_open(struct scan *scan, const struct log_file *file);
void scan_close(struct scan *scan);

bool scan_forward(struct scan *scan, scan_visitor *visit, void *context);

/* Visits the last record first. It needs the chunks that a forward scan has found. */
bool scan_backward(struct scan *scan, scan_visitor *visit, void *context);

#endif
