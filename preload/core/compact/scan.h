/* Reads this process's own log back, in chunks, for compaction. It keeps no descriptor. Failures
 * return false, with errno set. */
#ifndef VRAMCAP_SCAN_H
#define VRAMCAP_SCAN_H

#include "core/log/log_file.h"

struct scan_place {
    uint64_t offset;
    uint64_t index; /* records are counted from 1 */
};

struct scan {
    struct log_file file;
    struct scan_place next;
    struct scan_place *chunks; /* where each that was ever read starts */
    size_t chunk_count;
    uint64_t end; /* of the last of those */
    char *buffer;
};

/* The record is as long as its type needs, and may be changed. False stops the scan. */
typedef bool scan_visitor(void *context, struct log_head *head, struct scan_place place);

#define SCAN_BODY(type, head) ((struct type *)((head) + 1))

bool scan_open(struct scan *scan, const struct log_file *file);
void scan_close(struct scan *scan);
void scan_rewind(struct scan *scan);

/* Goes on to the offset `end`, where a record must start. */
bool scan_forward(struct scan *scan, uint64_t end, scan_visitor *visit, void *context);

/* All that was ever read, last first. */
bool scan_backward(struct scan *scan, scan_visitor *visit, void *context);

#endif
