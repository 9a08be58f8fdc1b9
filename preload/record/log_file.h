/* The bytes of one log file. It keeps no descriptor, so the job cannot close or reuse one, and the
 * file always ends in a zero record head, so that a reader can tell a cut from the end.
 * The caller serialises calls. Failures return false or null, with errno set. */
#ifndef VRAMCAP_LOG_FILE_H
#define VRAMCAP_LOG_FILE_H

#include <stdbool.h>
#include <sys/types.h>

#include "vramcap/log_format.h"

struct log_file {
    char *path;
    ino_t inode;
    bool is_mapped;  /* else buffered, where a mapping could raise SIGBUS */
    char *window;    /* the mapping or the buffer */
    uint64_t start;  /* the file offset of window[0] */
    uint64_t length; /* of the window */
    uint64_t end;    /* the file offset after the last record */
};

/* Makes `folder` if need be, and a new file in it. `readers` are read bits for group and others. */
bool log_file_create(struct log_file *file, const char *folder, const char *name, unsigned readers,
                     const struct log_header *header);

/* Zeroed room for a record of `size` bytes. The caller fills it and advances `end`. */
char *log_file_room(struct log_file *file, uint32_t size, uint64_t most);

bool log_file_flush(struct log_file *file);

#endif
