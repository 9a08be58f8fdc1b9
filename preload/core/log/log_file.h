/* The bytes of one log file. It keeps no descriptor, so the job cannot close or reuse one, and the
 * file always ends in a zero record head, so that a reader can tell a cut from the end.
 * The caller serialises calls. Failures return false or null, with errno set. */
#ifndef VRAMCAP_LOG_FILE_H
#define VRAMCAP_LOG_FILE_H

#include <stdbool.h>
#include <string.h>
#include <sys/types.h>

#include "vramcap/log_format.h"

struct log_file {
    struct log_header header;
    unsigned readers;
    char *path;
    char *final_path; /* in the same block of memory */
    bool is_unfinished;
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

/* Makes a file with the same header beside `file`. Once it is filled it may succeed it, by one
 * rename; the two structs then change places. */
bool log_file_create_heir(struct log_file *heir, const struct log_file *file);
bool log_file_succeed(struct log_file *heir, struct log_file *file);

/* Frees `file`, and removes an heir that did not succeed. */
void log_file_discard(struct log_file *file);

/* Zeroed room for a record of `size` bytes. Space is allocated ahead, up to `most` in all. */
char *log_file_room(struct log_file *file, uint32_t size, uint64_t most);

/* Makes the record in `room` visible, by one store. */
static inline void log_file_commit(struct log_file *file, char *room, struct log_head head)
{
    uint64_t word;
    memcpy(&word, &head, sizeof word);
    __atomic_store_n((uint64_t *)room, word, __ATOMIC_RELEASE);
    file->end += head.size;
}

bool log_file_flush(struct log_file *file);

/* Of what has been flushed. */
bool log_file_read(const struct log_file *file, char *out, uint64_t size, uint64_t offset);

#endif
