/* Files that are opened anew for each use, since the job could close or reuse a descriptor that was
 * kept. Failures return -1 or false, with errno set. */
#ifndef VRAMCAP_FILE_H
#define VRAMCAP_FILE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

/* Fails with ENOENT if `path` has come to name another file. */
int file_reopen(const char *path, ino_t inode);

/* A network file system may report a failed write only here. Otherwise errno is kept. */
bool file_close_after(int descriptor, bool succeeded);

bool file_write_all(int descriptor, const void *bytes, uint64_t size, uint64_t offset);
bool file_read_all(int descriptor, void *bytes, uint64_t size, uint64_t offset);

/* Whether it was last changed by `time`, on the wall clock. An older file that was moved into its
 * place keeps its mtime, but not its ctime. */
bool file_is_older(const struct stat *status, uint64_t time);

#endif
