#include "site/placement.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

#include "core/base/file.h"
#include "core/base/proc.h"
#include "core/base/size.h"
#include "util/cuda.h"

#define PATIENCE (20 * SECOND)

enum {
    PROMISES_MAX = 4096
};

struct promise {
    uint64_t job;
    uint64_t bytes;
    struct uuid card;
    uint64_t start_ticks;
    uint64_t pid;
};

struct promises {
    size_t count;
    struct promise items[PROMISES_MAX];
};

/* Where /proc hides other users' processes, only the PID can be asked about. */
static bool is_kept(const struct promise *promise)
{
    pid_t pid = (pid_t)(promise->pid & INT32_MAX);
    if (access(alloc_text("/proc/%d/stat", pid), R_OK) == 0)
        return proc_start_ticks((uint32_t)pid) == promise->start_ticks;
    return pid && kill(pid, 0) != 0 && errno == EPERM;
}

static void read_promises(int file, struct promises *promises)
{
    ssize_t size = pread(file, promises->items, sizeof promises->items, 0);
    for (size_t i = 0; size > 0 && i < (size_t)size / sizeof *promises->items; i++)
        if (is_kept(&promises->items[i]))
            promises->items[promises->count++] = promises->items[i];
}

/* A card that the job has already; else the fullest that has room, which keeps large gaps for large
 * jobs. */
static int best_card(const struct promises *promises, const struct promise *wanted, uint64_t taken)
{
    int best = -1;
    uint64_t best_room = UINT64_MAX;
    for (int card = 0; card < cuda_cards()->count; card++) {
        uint64_t total = cuda_cards()->totals[card];
        uint64_t room = total;
        for (const struct promise *other = promises->items;
             other < promises->items + promises->count; other++) {
            if (taken >> card & 1 ||
                !uuid_matches(&other->card, &cuda_cards()->uuids[card], UUID_DIGITS))
                continue;
            if (other->job == wanted->job)
                return card;
            room = sub_u64(room, other->bytes);
        }
        if (!(taken >> card & 1) && room >= (wanted->bytes == SIZE_NONE ? total : wanted->bytes) &&
            room < best_room) {
            best = card;
            best_room = room;
        }
    }
    return best;
}

static struct placement choose(struct promises *promises, const char *job,
                               const struct scheduled *request)
{
    pid_t leader = getsid(0);
    struct promise wanted = {hash_text(getuid(), job), request->gpu ? request->gpu : SIZE_NONE,
                             .start_ticks = proc_start_ticks((uint32_t)leader),
                             .pid = (uint64_t)leader};
    const char *devices = "";
    uint64_t taken = 0;
    for (uint32_t i = 0; i < max_u64(request->whole_gpus, 1); i++) {
        int card = best_card(promises, &wanted, taken);
        if (card < 0 || promises->count == PROMISES_MAX)
            return (struct placement){NULL,
                                      request->gpu ? alloc_text("no card of this node has %s free",
                                                                SIZE_TEXT(request->gpu))
                                                   : "too few of this node's cards are free",
                                      true};
        taken |= (uint64_t)1 << card;
        wanted.card = cuda_cards()->uuids[card];
        bool is_listed = false;
        for (size_t j = 0; j < promises->count; j++)
            is_listed |= promises->items[j].job == wanted.job &&
                         uuid_matches(&promises->items[j].card, &wanted.card, UUID_DIGITS);
        promises->items[promises->count] = wanted;
        promises->count += !is_listed;
        devices = alloc_text("%s,%s", devices, uuid_format("GPU", &wanted.card).text);
    }
    return (struct placement){.devices = devices + 1};
}

struct placement placement_choose(const char *path, const char *job,
                                  const struct scheduled *request)
{
    if (cuda_cards()->count <= 0)
        return (struct placement){.why = "NVML finds none"};
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0)
        return (struct placement){.why = alloc_text("%s: %s", path, strerror(errno))};
    struct placement placement = {NULL, alloc_text("%s stays locked", path), true};
    bool is_locked;
    for (uint64_t deadline = clock_now() + PATIENCE;
         !(is_locked = flock(file, LOCK_EX | LOCK_NB) == 0) && clock_now() < deadline;)
        usleep(5000);
    struct promises *promises = alloc_zeroed(sizeof *promises);
    if (is_locked) {
        read_promises(file, promises);
        placement = choose(promises, job, request);
    }
    size_t size = promises->count * sizeof *promises->items;
    if (placement.devices &&
        !(file_write_all(file, promises->items, size, 0) && ftruncate(file, (off_t)size) == 0))
        placement = (struct placement){.why = alloc_text("%s: %s", path, strerror(errno))};
    free(promises);
    close(file);
    return placement;
}
