#include "core/log/log_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/io_guard.h"
#include "core/base/util.h"

#define LARGEST_PAGE (64 * KIB)
#define DISK_BLOCK (4 * KIB)
#define WINDOW_MAX MIB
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

/* Folders on the way follow the umask, as mkdir -p does. The job's own has `mode`. It is changed
 * only if it must be, since the kernel then drops a setgid bit whose group we are not in. */
bool log_file_make_folder(const char *folder, unsigned readers)
{
    mode_t mode = 0700 | readers | readers >> 2;
    char *path = strdup(folder);
    int error = path ? 0 : ENOMEM;
    for (char *slash = path;
         !error && access(folder, F_OK) != 0 && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        error = mkdir(path, 0777) == 0 || errno == EEXIST ? 0 : errno;
        error = access(path, F_OK) == 0 ? 0 : error;
    }
    free(path);
    struct stat status;
    errno = error;
    if (error || (mkdir(folder, mode) != 0 && errno != EEXIST))
        return false;
    if (readers && stat(folder, &status) == 0 && (status.st_mode & mode) != mode)
        chmod(folder, status.st_mode | mode);
    return true;
}

/* Readers pass over this name, so a file has it until it can be read. */
#define UNFINISHED ".new"

static bool set_paths(struct log_file *file, const char *path)
{
    size_t size = strlen(path) + 1;
    if (!(file->path = malloc(2 * size + strlen(UNFINISHED))))
        return false;
    file->final_path = stpcpy(stpcpy(file->path, path), UNFINISHED) + 1;
    memcpy(file->final_path, path, size);
    return true;
}

static bool write_header(struct log_file *file)
{
    int descriptor = open(file->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0)
        return false;
    struct {
        struct log_header header;
        struct log_head end;
    } first = {.header = file->header};
    struct stat status = {0};
    bool written =
        (fchmod(descriptor, 0600 | file->readers) == 0 || errno == EPERM || errno == ENOTSUP) &&
        fstat(descriptor, &status) == 0 && file_write_all(descriptor, &first, sizeof first, 0);
    file->inode = status.st_ino;
    file->is_mapped = is_safe_to_map(descriptor);
    file->is_unfinished = true;
    file->start = file->end = sizeof file->header;
    return file_close_after(descriptor, written);
}

bool log_file_finish(struct log_file *file)
{
    if (rename(file->path, file->final_path) != 0)
        return false;
    file->path[strlen(file->final_path)] = '\0';
    file->is_unfinished = false;
    return true;
}

void log_file_discard(struct log_file *file)
{
    int error = errno;
    if (file->is_unfinished)
        unlink(file->path);
    if (file->is_mapped && file->window)
        munmap(file->window, file->length);
    else
        free(file->window);
    free(file->path);
    file->path = file->window = NULL;
    file->is_unfinished = false;
    errno = error;
}

/* Whoever has made the unfinished file has the name. */
static bool create_named(struct log_file *file, const char *path)
{
    if (!set_paths(file, path) || !write_header(file))
        return false;
    if (access(path, F_OK) != 0)
        return log_file_finish(file);
    errno = EEXIST;
    return false;
}

/* An exec keeps the PID, so later images get a number. */
bool log_file_create(struct log_file *file, const char *folder, const char *name, unsigned readers,
                     const struct log_header *header)
{
    size_t room = strlen(folder) + strlen(name) + 32;
    char *path = log_file_make_folder(folder, readers) ? malloc(room) : NULL;
    if (!path)
        return false;
    *file = (struct log_file){.header = *header, .readers = readers};
    bool is_made = false;
    errno = EEXIST;
    for (int image = 1; !is_made && errno == EEXIST && image < NAME_ATTEMPTS; image++) {
        snprintf(path, room, "%s/%s.%d" LOG_SUFFIX, folder, name, image);
        if (access(path, F_OK) == 0)
            errno = EEXIST;
        else if (!(is_made = create_named(file, path)))
            log_file_discard(file);
    }
    int error = errno;
    free(path);
    errno = error;
    return is_made;
}

bool log_file_create_replacement(struct log_file *replacement, const struct log_file *file)
{
    *replacement = (struct log_file){.header = file->header, .readers = file->readers};
    return set_paths(replacement, file->path) && write_header(replacement);
}

bool log_file_read(const struct log_file *file, char *out, uint64_t size, uint64_t offset)
{
    int descriptor = file_reopen(file->path, file->inode);
    return descriptor >= 0 &&
           file_close_after(descriptor, file_read_all(descriptor, out, size, offset));
}

/* Windows grow with the file, so short logs stay small and long ones make few system calls. */
static bool map_next_window(struct log_file *file, uint64_t needed, uint64_t most)
{
    int descriptor = file_reopen(file->path, file->inode);
    if (descriptor < 0)
        return false;
    uint64_t start = file->end & ~(LARGEST_PAGE - 1);
    uint64_t ahead = min_u64(file->end, WINDOW_MAX);
    uint64_t stop = min_u64(round_up(file->end + max_u64(needed, ahead), DISK_BLOCK), most);
    uint64_t length = max_u64(stop, file->end + needed) - start;
    void *window = MAP_FAILED;
    while ((errno = posix_fallocate(descriptor, (off_t)start, (off_t)length)) == EINTR)
        continue;
    if (!errno)
        window = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, (off_t)start);
    if (window != MAP_FAILED) {
        madvise(window, length, MADV_DONTFORK); /* or a child would keep a replaced log on disk */
        if (file->window)
            munmap(file->window, file->length);
        file->window = window;
        file->start = start;
        file->length = length;
    }
    return file_close_after(descriptor, window != MAP_FAILED);
}

static bool write_buffer(struct log_file *file)
{
    int descriptor = file_reopen(file->path, file->inode);
    if (descriptor < 0)
        return false;
    uint64_t size = file->end - file->start;
    bool written =
        file_write_all(descriptor, file->window, size + sizeof(struct log_head), file->start);
    /* Part of it may be there, so a later write must start from the same place. */
    if (!file_close_after(descriptor, written))
        return false;
    memset(file->window, 0, min_u64(size, BUFFER_SIZE));
    file->start = file->end;
    return true;
}

bool log_file_flush(struct log_file *file)
{
    if (file->is_mapped || file->end == file->start)
        return true;
    struct io_guard guard;
    io_guard_begin(&guard);
    int error = write_buffer(file) ? 0 : errno;
    io_guard_end(&guard);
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
    struct io_guard guard;
    io_guard_begin(&guard);
    int error = map_next_window(file, needed, most) ? 0 : errno;
    io_guard_end(&guard);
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

bool log_file_copy(struct log_file *out, const struct log_file *in, uint64_t end, uint64_t max_size)
{
    for (uint64_t offset = in->end, size; offset < end; offset += size) {
        size = min_u64(end - offset, BUFFER_SIZE / 2);
        errno = EFBIG;
        bool fits = out->end + size + sizeof(struct log_head) <= max_size;
        char *room = fits ? log_file_room(out, (uint32_t)size, max_size) : NULL;
        if (!room || !log_file_read(in, room, size, offset))
            return false;
        out->end += size;
    }
    return log_file_flush(out);
}
