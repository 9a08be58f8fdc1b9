#include "core/compact/scan.h"

#include <errno.h>
#include <stdlib.h>

#include "core/base/util.h"

#define CHUNK_SIZE (256 * KIB)

bool scan_open(struct scan *scan, const struct log_file *file)
{
    *scan = (struct scan){.file = file, .buffer = malloc(CHUNK_SIZE)};
    return scan->buffer != NULL;
}

void scan_close(struct scan *scan)
{
    free(scan->buffer);
    free(scan->chunks);
}

/* Records are checked, since anyone with the job's rights may have written to the file. */
static bool is_sound(const struct log_head *head)
{
    return head->size >= sizeof *head + log_body_size(head->type) && head->size <= LOG_RECORD_MAX &&
           head->size % LOG_ALIGNMENT == 0 &&
           (head->gpu < LOG_GPU_MAX || !log_is_about_gpu(head->type));
}

/* Visits the whole records of the chunk at `position`, and moves `position` past them. */
static bool read_chunk(struct scan *scan, struct scan_position *position, uint64_t end,
                       scan_visitor *visit, void *context)
{
    uint64_t size = min_u64(end - position->offset, CHUNK_SIZE);
    if (!log_file_read(scan->file, scan->buffer, size, position->offset))
        return false;
    uint64_t at = 0;
    while (size - at >= sizeof(struct log_head)) {
        struct log_head *head = (struct log_head *)(scan->buffer + at);
        uint32_t length = head->size;
        if (!is_sound(head) || length > size - at)
            break;
        if (!visit(context, head, *position))
            return false;
        at += length;
        *position = (struct scan_position){position->offset + length, position->index + 1};
    }
    errno = EBADMSG;
    return at != 0;
}

bool scan_forward(struct scan *scan, scan_visitor *visit, void *context)
{
    scan->chunk_count = 0;
    for (struct scan_position next = {sizeof(struct log_header), 1};
         next.offset < scan->file->end;) {
        struct scan_position *chunks = realloc(scan->chunks, (scan->chunk_count + 1) * sizeof next);
        if (!chunks)
            return false;
        scan->chunks = chunks;
        chunks[scan->chunk_count++] = next;
        if (!read_chunk(scan, &next, scan->file->end, visit, context))
            return false;
    }
    return true;
}

struct listing {
    uint32_t count;
    uint32_t starts[CHUNK_SIZE / sizeof(struct log_head)];
    const char *buffer;
};

static bool list(void *context, struct log_head *head, struct scan_position position)
{
    (void)position;
    struct listing *listing = context;
    listing->starts[listing->count++] = (uint32_t)((char *)head - listing->buffer);
    return true;
}

bool scan_backward(struct scan *scan, scan_visitor *visit, void *context)
{
    struct listing *listing = malloc(sizeof *listing);
    bool is_ok = listing != NULL;
    uint64_t end = scan->file->end;
    for (size_t chunk = scan->chunk_count; is_ok && chunk--; end = scan->chunks[chunk].offset) {
        struct scan_position first = scan->chunks[chunk];
        listing->count = 0;
        listing->buffer = scan->buffer;
        is_ok = read_chunk(scan, &(struct scan_position){first.offset, 0}, end, list, listing);
        for (uint32_t i = listing->count; is_ok && i--;)
            is_ok =
                visit(context, (struct log_head *)(scan->buffer + listing->starts[i]),
                      (struct scan_position){first.offset + listing->starts[i], first.index + i});
    }
    free(listing);
    return is_ok;
}
