#include "read/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file.h"
#include "util/alloc.h"

enum {
    BUFFER_SIZE = 4 * LOG_RECORD_MAX,
    HEADER_MAX = 4096,
};

static rlim_t descriptors_kept;

static bool may_keep_descriptor(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && descriptors_kept < limit.rlim_cur / 2;
}

/* Only once its type is known is it really opened: the name may lead root to a device. Returns -1,
 * with errno 0, if it is no regular file. */
static int open_regular(const char *path, struct stat *status)
{
    int place = open(path, O_PATH | O_CLOEXEC);
    if (place < 0)
        return -1;
    char name[32];
    snprintf(name, sizeof name, "/proc/self/fd/%d", place);
    errno = 0;
    int descriptor = fstat(place, status) == 0 && S_ISREG(status->st_mode)
                         ? open(name, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                         : -1;
    file_close_after(place, false);
    return descriptor;
}

/* A long log keeps its descriptor if there are enough, as compaction may replace it meanwhile. */
static const char *open_file(struct reader *reader)
{
    struct stat status;
    int descriptor = open_regular(reader->path, &status);
    if (descriptor < 0)
        return errno ? strerror(errno) : "it is not a regular file";
    if (reader->buffer && status.st_ino != reader->inode) {
        close(descriptor);
        return "it was replaced";
    }
    reader->descriptor = descriptor;
    if (!reader->buffer) {
        reader->inode = status.st_ino;
        reader->size = (uint64_t)status.st_size;
        reader->room = min_u64(reader->size + sizeof(struct log_header), BUFFER_SIZE);
        reader->buffer = must(malloc(reader->room));
        reader->keeps_descriptor = reader->room == BUFFER_SIZE && may_keep_descriptor();
        descriptors_kept += reader->keeps_descriptor;
    }
    return NULL;
}

static const char *fill(struct reader *reader)
{
    const char *why = reader->keeps_descriptor ? NULL : open_file(reader);
    if (why)
        return why;
    ssize_t got = pread(reader->descriptor, reader->buffer, reader->room, (off_t)reader->offset);
    why = got < 0 ? strerror(errno) : NULL;
    reader->buffer_start = reader->offset;
    reader->buffer_size = why ? 0 : (size_t)got;
    if (!reader->keeps_descriptor)
        close(reader->descriptor);
    return why;
}

static const char *read_header(struct reader *reader)
{
    struct log_header *header = &reader->header;
    const char *why = fill(reader);
    if (why)
        return why;
    size_t size = min_u64(reader->buffer_size, sizeof *header);
    memcpy(header, reader->buffer, size);
    if (memcmp(header->magic, LOG_MAGIC, min_u64(size, sizeof header->magic)) != 0)
        return "it is not a vramcap log";
    if (size < sizeof *header)
        return "it is cut off before its first record";
    if (header->version > LOG_VERSION)
        return alloc_text("its format is version %u, and this vramcap reads up to %d; upgrade it",
                          header->version, LOG_VERSION);
    if (!header->version || header->size < sizeof *header || header->size > HEADER_MAX ||
        header->size % LOG_ALIGNMENT)
        return "its header is damaged";
    header->boot_id[sizeof header->boot_id - 1] = '\0';
    header->host[sizeof header->host - 1] = '\0';
    reader->next = header->size;
    return NULL;
}

const char *reader_open(struct reader *reader, const char *path)
{
    *reader = (struct reader){.path = path};
    const char *why = read_header(reader);
    if (why)
        reader_stop(reader, READER_DAMAGED);
    return why;
}

void reader_stop(struct reader *reader, enum reader_state state)
{
    reader->state = state;
    free(reader->buffer);
    reader->buffer = NULL;
    if (reader->keeps_descriptor)
        close(reader->descriptor);
    descriptors_kept -= reader->keeps_descriptor;
    reader->keeps_descriptor = false;
}

static const char *bytes_at_offset(struct reader *reader, size_t size)
{
    if (reader->offset + size > reader->buffer_start + reader->buffer_size &&
        (fill(reader) || reader->buffer_size < size))
        return NULL;
    return reader->buffer + (reader->offset - reader->buffer_start);
}

static enum reader_state read_record(struct reader *reader, struct record *record)
{
    struct log_head head;
    const char *bytes = bytes_at_offset(reader, sizeof head);
    if (!bytes)
        return READER_CUT;
    memcpy(&head, bytes, sizeof head);
    if (head.type == LOG_END_OF_LOG)
        return READER_WHOLE;
    if (head.size < sizeof head + log_body_size(head.type) || head.size > LOG_RECORD_MAX ||
        head.size % LOG_ALIGNMENT)
        return READER_DAMAGED;
    if (!(bytes = bytes_at_offset(reader, head.size)))
        return READER_CUT;
    *record = (struct record){head.type, head.gpu, bytes + sizeof head, head.size - sizeof head};
    reader->next += head.size;
    return READER_OPEN;
}

bool reader_next(struct reader *reader, struct record *record)
{
    if (reader->state != READER_OPEN)
        return false;
    reader->offset = reader->next;
    enum reader_state state = read_record(reader, record);
    if (state != READER_OPEN)
        reader_stop(reader, state);
    return state == READER_OPEN;
}

const void *record_body(const struct record *record, size_t size)
{
    return record->size >= size ? record->body : NULL;
}

const char *record_text(const struct record *record, size_t offset)
{
    return offset < record->size && memchr(record->body + offset, '\0', record->size - offset)
               ? record->body + offset
               : NULL;
}
