/* Streams the records of one log. It trusts nothing in the file, and needs no descriptor between
 * reads, so that a job may have thousands of logs. */
#ifndef VRAMCAP_READER_H
#define VRAMCAP_READER_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "vramcap/log_format.h"

enum reader_state {
    READER_OPEN,
    READER_WHOLE,
    READER_CUT,
    READER_DAMAGED,
};

struct reader {
    const char *path;
    struct log_header header;
    enum reader_state state;
    uint64_t size;   /* of the file, when it was opened */
    uint64_t offset; /* of the last record given out, or of where reading stopped */
    uint64_t next;
    char *buffer;
    uint64_t buffer_start;
    size_t buffer_size;
    size_t room;
    ino_t inode;
    int descriptor;
    bool keeps_descriptor;
};

/* Valid until the next call on its reader. The body is as long as its type needs. */
struct record {
    enum log_type type;
    uint16_t gpu;
    const char *body;
    size_t size;
};

/* Returns null, or why this is no log that we can read. Read it to its end, or stop it. */
const char *reader_open(struct reader *reader, const char *path);

/* False at the end; `state` then says which kind of end it was. */
bool reader_next(struct reader *reader, struct record *record);

void reader_stop(struct reader *reader, enum reader_state state);

/* The record's body if it has at least `size` bytes, or null. */
const void *record_body(const struct record *record, size_t size);

/* The text that starts `offset` bytes into the body, or null if it has no end. */
const char *record_text(const struct record *record, size_t offset);

#endif
