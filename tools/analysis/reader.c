#include "analysis/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/alloc.h"

enum {
    BUFFER_SIZE = 4 * LOG_RECORD_MAX,
    HEADER_MAX = 4096,
};

static const char *read_at(const char *path, void *out, size_t *size, uint64_t offset)
{
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return strerror(errno);
    const char *why = NULL;
    struct stat status;
    ssize_t got = 0;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode))
        why = "it is not a regular file";
    else if ((got = pread(descriptor, out, *size, (off_t)offset)) < 0)
        why = strerror(errno);
    close(descriptor);
    *size = why ? 0 : (size_t)got;
    return why;
}

const char *reader_open(struct reader *reader, const char *path)
{
    *reader = (struct reader){.path = path};
    struct log_header *header = &reader->header;
    size_t size = sizeof *header;
    const char *why = read_at(path, header, &size, 0);
    if (why)
        return why;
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

void reader_stop(struct reader *reader, enum reader_state state)
{
    reader->state = state;
    free(reader->buffer);
    reader->buffer = NULL;
}

static const char *bytes_at_offset(struct reader *reader, size_t size)
{
    if (!reader->buffer)
        reader->buffer = must(malloc(BUFFER_SIZE));
    if (reader->offset + size > reader->buffer_start + reader->buffer_size) {
        reader->buffer_start = reader->offset;
        reader->buffer_size = BUFFER_SIZE;
        if (read_at(reader->path, reader->buffer, &reader->buffer_size, reader->offset) ||
            reader->buffer_size < size)
            return NULL;
    }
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
    if (head.size < sizeof head || head.size > LOG_RECORD_MAX || head.size % LOG_ALIGNMENT)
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
