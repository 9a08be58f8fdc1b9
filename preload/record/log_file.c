#include "record/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/shield.h"
#include "base/util.h"

#define WINDOW_MIN (64 * KIB)
#define WINDOW_MAX (2 * MIB)
#define BUFFER_SIZE (256 * KIB)
#define XFS_MAGIC 0x58465342

enum {
    NAME_ATTEMPTS = 10000
};

/* Only where allocated space stays ours: not over a network, and not with copy-on-write. */
static bool is_safe_to_map(int descriptor)
{
    struct statfs status;
    return fstatfs(descriptor, &status) == 0 &&
           (status.f_type == EXT4_SUPER_MAGIC || status.f_type == XFS_MAGIC ||
            status.f_type == TMPFS_MAGIC || status.f_type == 0x794c7630 /* overlayfs */);
}

/* Folders on the way follow the umask, as mkdir -p does. The job's own is private. */
static bool make_folders(const char *folder)
{
    if (mkdir(folder, 0700) == 0 || errno == EEXIST)
        return true;
    char *path = errno == ENOENT ? strdup(folder) : NULL;
    if (!path)
        return false;
    bool made = true;
    for (char *slash = path; made && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        made = mkdir(path, 0777) == 0 || errno == EEXIST || access(path, F_OK) == 0;
    }
    free(path);
    return made && (mkdir(folder, 0700) == 0 || errno == EEXIST);
}

/* An exec keeps the PID, so later images get a number. */
static int create_unique(struct log_file *file, const char *folder, const char *name)
{
    size_t room = strlen(folder) + strlen(name) + 32;
    if (!(file->path = malloc(room)))
        return -1;
    int descriptor = -1;
    errno = EEXIST;
    for (int image = 1; descriptor < 0 && errno == EEXIST && image < NAME_ATTEMPTS; image++) {
        snprintf(file->path, room, "%s/%s.%d" LOG_SUFFIX, folder, name, image);
        descriptor = open(file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    }
    return descriptor;
}

static bool write_all(int descriptor, const char *bytes, uint64_t size, uint64_t offset)
{
    while (size) {
        ssize_t written = pwrite(descriptor, bytes, size, (off_t)offset);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0) {
            bytes += written;
            size -= (uint64_t)written;
            offset += (uint64_t)written;
        }
    }
    return true;
}

/* A network file system may report a failed write only here. */
static bool close_after(int descriptor, bool succeeded)
{
    int error = errno;
    if (close(descriptor) != 0 && succeeded && errno != EINTR)
        return false;
    errno = error;
    return succeeded;
}

bool log_file_create(struct log_file *file, const char *folder, const char *name, unsigned readers,
                     const struct log_header *header)
{
    *file = (struct log_file){.start = sizeof *header, .end = sizeof *header};
    int descriptor = make_folders(folder) ? create_unique(file, folder, name) : -1;
    if (descriptor < 0)
        return false;
    if (readers)
        chmod(folder, 0700 | readers | readers >> 2);
    struct {
        struct log_header header;
        struct log_head end;
    } first = {.header = *header};
    struct stat status = {0};
    bool written = fchmod(descriptor, 0600 | readers) == 0 || errno == EPERM || errno == ENOTSUP;
    written = written && fstat(descriptor, &status) == 0 &&
              write_all(descriptor, (const char *)&first, sizeof first, 0);
    file->inode = status.st_ino;
    file->is_mapped = is_safe_to_map(descriptor);
    if (close_after(descriptor, written))
        return true;
    int error = errno;
    unlink(file->path);
    errno = error;
    return false;
}

static int reopen(const struct log_file *file)
{
    int descriptor = open(file->path, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (descriptor >= 0 && (fstat(descriptor, &status) != 0 || status.st_ino != file->inode)) {
        close(descriptor);
        errno = ESTALE;
        return -1;
    }
    return descriptor;
}

/* Windows grow with the file, so short logs stay small and long ones make few system calls. */
static bool map_next_window(struct log_file *file, uint64_t needed, uint64_t most)
{
    int descriptor = reopen(file);
    if (descriptor < 0)
        return false;
    uint64_t start = file->end & ~(WINDOW_MIN - 1);
    uint64_t ahead = max_u64(WINDOW_MIN / 2, min_u64(file->end / 2, WINDOW_MAX));
    uint64_t stop = min_u64(round_up(file->end + max_u64(needed, ahead), WINDOW_MIN), most);
    uint64_t length = max_u64(stop, file->end + needed) - start;
    void *window = MAP_FAILED;
    while ((errno = posix_fallocate(descriptor, (off_t)start, (off_t)length)) == EINTR)
        continue;
    if (!errno)
        window = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, (off_t)start);
    if (window != MAP_FAILED) {
        if (file->window)
            munmap(file->window, file->length);
        file->window = window;
        file->start = start;
        file->length = length;
    }
    return close_after(descriptor, window != MAP_FAILED);
}

static bool write_buffer(struct log_file *file)
{
    int descriptor = reopen(file);
    if (descriptor < 0)
        return false;
    uint64_t size = file->end - file->start;
    bool written = write_all(descriptor, file->window, size + sizeof(struct log_head), file->start);
    memset(file->window, 0, min_u64(size, BUFFER_SIZE));
    file->start = file->end;
    return close_after(descriptor, written);
}

bool log_file_flush(struct log_file *file)
{
    if (file->is_mapped || file->end == file->start)
        return true;
    struct shield shield;
    shield_begin(&shield);
    int error = write_buffer(file) ? 0 : errno;
    shield_end(&shield);
    errno = error;
    return !error;
}

static bool make_room(struct log_file *file, uint64_t needed, uint64_t most)
{
    if (!file->is_mapped && file->window)
        return log_file_flush(file);
    if (!file->is_mapped) {
        file->window = calloc(1, BUFFER_SIZE);
        file->length = file->window ? BUFFER_SIZE : 0;
        return file->window != NULL;
    }
    struct shield shield;
    shield_begin(&shield);
    int error = map_next_window(file, needed, most) ? 0 : errno;
    shield_end(&shield);
    errno = error;
    return !error;
}

char *log_file_room(struct log_file *file, uint32_t size, uint64_t most)
{
    uint64_t needed = size + sizeof(struct log_head);
    if (file->end + needed > file->start + file->length && !make_room(file, needed, most))
        return NULL;
    return file->window + (file->end - file->start);
}
