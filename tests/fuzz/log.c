/* Eight bytes, of which the first chooses the view, and then the logs of a job, end to end. */
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "fuzz/rig.h"
#include "vramcap/log_format.h"

enum {
    PREFIX = 8,
    LOGS_MAX = 4,
};

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);

static const char *const views[] = {
    "report job",
    "report --all --stacks --at refusal job",
    "report --all --at 0.001 job",
    "report --json --at end job",
    "report --html - job",
    "diff --all job job/0.vramcap",
    "diff --json --at end job/0.vramcap job",
    "export --format perfetto job",
    "export --format folded --stacks job",
    "export --format csv --at refusal job",
    "export --format pytorch job",
    "export --format pytorch --layer driver --at end job",
};

void fuzz(char *input, size_t size)
{
    if (size <= PREFIX)
        return;
    mkdir("job", 0700);
    const char *end = input + size;
    const char *log = input + PREFIX;
    for (int i = 0; i < LOGS_MAX; i++) {
        const char *path = alloc_text("job/%d" LOG_SUFFIX, i);
        if (log == end) {
            unlink(path);
            continue;
        }
        const char *next = memmem(log + 1, (size_t)(end - log - 1), LOG_MAGIC, sizeof LOG_MAGIC);
        next = next ? next : end;
        rig_write(path, log, (size_t)(next - log));
        log = next;
    }
    rig_command(views[(uint8_t)*input % COUNT_OF(views)]);
}

struct piece {
    size_t start;
    size_t size;
};

/* Any header or record, of those that can be found. */
static struct piece any_piece(const uint8_t *data, size_t size, uint64_t random)
{
    struct piece chosen = {0, min_u64(size, PREFIX)};
    uint64_t count = 1;
    for (size_t at = PREFIX; at + sizeof(struct log_head) <= size;) {
        struct log_head head;
        memcpy(&head, data + at, sizeof head);
        size_t length =
            memcmp(&head, LOG_MAGIC, sizeof LOG_MAGIC) == 0 ? sizeof(struct log_header) : head.size;
        length = length < sizeof head || length > size - at ? sizeof head : length;
        if (hash_word(random, at) % ++count == 0)
            chosen = (struct piece){at, length};
        at += length;
    }
    return chosen;
}

/* Most changes keep the records' framing, or reading would stop at the first. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    uint64_t random = hash_word(0, seed);
    struct piece piece = any_piece(data, size, random);
    size_t place = any_piece(data, size, random + 1).start;
    size_t end = piece.start + piece.size;
    unsigned way = size > PREFIX ? (unsigned)(random >> 32) % 10 : 0;
    if (way == 0)
        return LLVMFuzzerMutate(data, size, room);
    if (way == 1) {
        *data = (uint8_t)(random >> 40);
    } else if (way == 2 && piece.start) {
        memmove(data + piece.start, data + end, size - end);
        size -= piece.size;
    } else if (way <= 4 && place && size + piece.size <= room) {
        memmove(data + place + piece.size, data + place, size - place);
        memmove(data + place, data + piece.start + (piece.start >= place ? piece.size : 0),
                piece.size);
        size += piece.size;
    } else if (way == 5 && piece.size >= 16) {
        uint64_t edge = ((uint64_t)1 << (random >> 8) % 64) * (random >> 16 & 3) - (random & 1);
        memcpy(data + piece.start + 8 + (random >> 40) % (piece.size / 8 - 1) * 8, &edge, 8);
    } else {
        size_t word = piece.start + (random >> 40) % piece.size / 8 * 8;
        size_t width = min_u64(end - word, way < 9 ? 8 : 64);
        LLVMFuzzerMutate(data + word, width, width);
    }
    return size;
}
