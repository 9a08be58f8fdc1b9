#include "core/log/spool.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/io_guard.h"
#include "core/base/proc.h"
#include "core/base/text.h"

#define NAME "vramcap-spools"

/* The launcher's memory is sparse. Its first place holds the count of those that were taken. */
#define PLACE_SIZE (2 * MIB)
#define PLACES ((uint64_t)1 << 20)

static void *map_place(int shared, uint64_t place, size_t size)
{
    off_t offset = (off_t)(place * PLACE_SIZE);
    void *map = place < PLACES && fallocate(shared, 0, offset, (off_t)size) == 0
                    ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, shared, offset)
                    : MAP_FAILED;
    return map == MAP_FAILED ? NULL : map;
}

/* The variable has the launcher's PID and descriptor. On another node they are some other file. */
static struct spool *borrow(const char *launcher)
{
    char *rest;
    char path[64];
    char target[sizeof "/memfd:" NAME] = "";
    unsigned long pid = strtoul(launcher, &rest, 10);
    snprintf(path, sizeof path, "/proc/%lu/fd/%lu", pid, strtoul(rest + !!*rest, NULL, 10));
    bool is_offered = readlink(path, target, sizeof target - 1) > 0 && text_ends(target, NAME);
    int shared = is_offered ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (shared < 0)
        return NULL;
    atomic_uint_least64_t *taken = map_place(shared, 0, sizeof *taken);
    struct spool *spool = taken ? map_place(shared, ++*taken, sizeof *spool) : NULL;
    if (taken)
        munmap(taken, sizeof *taken);
    if (spool)
        madvise(spool, sizeof *spool, MADV_DONTFORK);
    close(shared);
    return spool;
}

struct spool *spool_open(const struct log_file *file, const char *launcher)
{
    struct spool *spool = launcher ? borrow(launcher) : NULL;
    if (!spool)
        return calloc(1, sizeof *spool);
    snprintf(spool->path, sizeof spool->path, "%s", file->path);
    spool->start_ticks = file->header.start_ticks;
    spool->pid = file->header.pid;
    return spool;
}

bool spool_write(struct spool_half *half, const struct log_file *file)
{
    uint64_t used = min_u64(half->used, SPOOL_HALF);
    memset(half->bytes + used, 0, sizeof(struct log_head));
    half->offset = file->end;
    int descriptor = file_reopen(file->path, file->inode);
    return descriptor >= 0 &&
           file_close_after(descriptor, file_write_all(descriptor, half->bytes,
                                                       used + sizeof(struct log_head), file->end));
}

void spool_shrink(struct spool *spool)
{
    uint64_t kept = round_up(offsetof(struct spool, halves), (uint64_t)getpagesize());
    if (spool->pid)
        madvise((char *)spool + kept, sizeof *spool - kept, MADV_REMOVE);
}

int spool_offer(void)
{
    struct io_guard guard;
    io_guard_begin(&guard);
    int shared = memfd_create(NAME, MFD_CLOEXEC);
    if (shared >= 0 && ftruncate(shared, (off_t)(PLACES * PLACE_SIZE)) != 0) {
        close(shared);
        shared = -1;
    }
    io_guard_end(&guard);
    return shared;
}

/* A write that was begun is done again. Otherwise the file ends in a zero head. */
static bool rescue_half(struct spool *spool, struct spool_half *half)
{
    struct stat status;
    if (!half->used)
        return true;
    if (stat(spool->path, &status) != 0)
        return false;
    uint64_t end = half->offset ? half->offset : (uint64_t)status.st_size - sizeof(struct log_head);
    return spool_write(half,
                       &(struct log_file){.path = spool->path, .inode = status.st_ino, .end = end});
}

void spool_rescue(int offered)
{
    uint64_t taken = 0;
    file_read_all(offered, &taken, sizeof taken, 0);
    struct spool *spool = malloc(sizeof *spool);
    struct io_guard guard;
    io_guard_begin(&guard);
    for (uint64_t place = 1; spool && place <= taken; place++) {
        if (!file_read_all(offered, spool, sizeof *spool, place * PLACE_SIZE))
            break;
        unsigned newer = spool->filling % 2;
        if (proc_start_ticks(spool->pid) != spool->start_ticks &&
            rescue_half(spool, &spool->halves[!newer]))
            rescue_half(spool, &spool->halves[newer]);
    }
    io_guard_end(&guard);
    free(spool);
}
