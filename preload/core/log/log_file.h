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

bool log_file_make_folder(const char *folder, unsigned readers);

/* Makes `folder` if need be, and a new file in it. `readers` are read bits for group and others. */
bool log_file_create(struct log_file *file, const char *folder, const char *name, unsigned readers,
                     const struct log_header *header);

/* Makes a file with the same header beside `file`, under a name that readers pass over. */
bool log_file_create_replacement(struct log_file *replacement, const struct log_file *file);

/* Renames a replacement over its file. */
bool log_file_finish(struct log_file *replacement);

/* Appends to a replacement the bytes of `in` from `in->end` to `end`, and flushes it. It fails with
 * EFBIG if the replacement would grow past `max_size`. */
bool log_file_copy(struct log_file *out, const struct log_file *in, uint64_t end,
                   uint64_t max_size);

/* Frees `file`. If it is a replacement that was never renamed, this also removes it. */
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
