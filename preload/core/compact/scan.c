#include "core/compact/scan.h"

#include <errno.h>
#include <stdlib.h>

#include "core/base/util.h"

#define CHUNK_SIZE (256 * KIB)

void scan_rewind(struct scan *scan)
{
    scan->next = (struct scan_place){sizeof(struct log_header), 1};
}

bool scan_open(struct scan *scan, const struct log_file *file)
{
    *scan = (struct scan){.file = *file, .buffer = malloc(CHUNK_SIZE)};
    scan_rewind(scan);
    return scan->buffer != NULL;
}

void scan_close(struct scan *scan)
{
    free(scan->buffer);
    free(scan->chunks);
}

/* Anyone with the job's rights may have written to the file. */
static bool is_sound(const struct log_head *head)
{
    return head->size >= sizeof *head + log_body_size(head->type) && head->size <= LOG_RECORD_MAX &&
           head->size % LOG_ALIGNMENT == 0 &&
           (head->gpu < LOG_GPU_MAX || !log_is_about_gpu(head->type));
}

/* Visits the whole records of the chunk at `place`, and moves `place` past them. */
static bool read_chunk(struct scan *scan, struct scan_place *place, uint64_t end,
                       scan_visitor *visit, void *context)
{
    uint64_t size = min_u64(end - place->offset, CHUNK_SIZE);
    if (!log_file_read(&scan->file, scan->buffer, size, place->offset))
        return false;
    uint64_t at = 0;
    while (size - at >= sizeof(struct log_head)) {
        struct log_head *head = (struct log_head *)(scan->buffer + at);
        uint32_t length = head->size;
        if (!is_sound(head) || length > size - at)
            break;
        if (!visit(context, head, *place))
            return false;
        at += length;
        *place = (struct scan_place){place->offset + length, place->index + 1};
    }
    errno = EBADMSG;
    return at != 0;
}

static bool add_chunk(struct scan *scan)
{
    struct scan_place *chunks = realloc(scan->chunks, (scan->chunk_count + 1) * sizeof *chunks);
    if (!chunks)
        return false;
    scan->chunks = chunks;
    chunks[scan->chunk_count++] = scan->next;
    return true;
}

bool scan_forward(struct scan *scan, uint64_t end, scan_visitor *visit, void *context)
{
    while (scan->next.offset < end) {
        if ((scan->next.offset >= scan->end && !add_chunk(scan)) ||
            !read_chunk(scan, &scan->next, end, visit, context))
            return false;
        scan->end = max_u64(scan->end, scan->next.offset);
    }
    return true;
}

struct listing {
    uint32_t count;
    uint32_t starts[CHUNK_SIZE / sizeof(struct log_head)];
    const char *buffer;
};

static bool list(void *context, struct log_head *head, struct scan_place place)
{
    (void)place;
    struct listing *listing = context;
    listing->starts[listing->count++] = (uint32_t)((char *)head - listing->buffer);
    return true;
}

bool scan_backward(struct scan *scan, scan_visitor *visit, void *context)
{
    struct listing *listing = malloc(sizeof *listing);
    bool is_well = listing != NULL;
    uint64_t end = scan->end;
    for (size_t chunk = scan->chunk_count; is_well && chunk--; end = scan->chunks[chunk].offset) {
        struct scan_place first = scan->chunks[chunk];
        listing->count = 0;
        listing->buffer = scan->buffer;
        is_well = read_chunk(scan, &(struct scan_place){first.offset, 0}, end, list, listing);
        for (uint32_t i = listing->count; is_well && i--;)
            is_well =
                visit(context, (struct log_head *)(scan->buffer + listing->starts[i]),
                      (struct scan_place){first.offset + listing->starts[i], first.index + i});
    }
    free(listing);
    return is_well;
}
