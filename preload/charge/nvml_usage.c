#include "charge/nvml_usage.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/io_guard.h"
#include "core/base/proc.h"
#include "core/base/util.h"

#define ROOM_FOR_NVML (4 * MIB)

enum {
    PROCESSES_AT_FIRST = 64,
    LIST_ATTEMPTS = 4,
};

/* Neither the loader nor NVML says whether it failed for good, or for lack of room. */
static bool lacks_room_to_start(void)
{
    int descriptor = open("/", O_PATH | O_CLOEXEC);
    if (descriptor < 0)
        return errno == EMFILE || errno == ENFILE;
    close(descriptor);
    void *room =
        mmap(NULL, ROOM_FOR_NVML, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return room == MAP_FAILED || munmap(room, ROOM_FOR_NVML) != 0;
}

static atomic_bool is_missing;

static nvmlDevice_t do_without(struct nvml_usage *usage)
{
    usage->is_starved = lacks_room_to_start();
    is_missing = !usage->is_starved;
    return NULL;
}

static nvmlDevice_t find_handle(struct nvml_usage *usage, const struct device *device)
{
    if (is_missing)
        return NULL;
    if (!driver_attach(LIBRARY_NVML, ATTACH_OR_LOAD) || !driver.nvmlInit_v2 ||
        !driver.nvmlDeviceGetComputeRunningProcesses)
        return do_without(usage);
    nvmlDevice_t handle;
    const struct uuid *uuid = &device->gpu.card.uuid;
    static atomic_bool is_started;
    nvmlReturn_t result = NVML_ERROR_UNINITIALIZED;
    if (is_started)
        result = driver.nvmlDeviceGetHandleByUUID(uuid_format("GPU", uuid).text, &handle);
    /* Starts are counted, but a job that shuts NVML down once too often undoes ours. */
    if (result == NVML_ERROR_UNINITIALIZED) {
        if (driver.nvmlInit_v2() != NVML_SUCCESS)
            return do_without(usage);
        is_started = true;
        result = driver.nvmlDeviceGetHandleByUUID(uuid_format("GPU", uuid).text, &handle);
    }
    if (result != NVML_SUCCESS)
        result = driver.nvmlDeviceGetHandleByUUID(uuid_format("MIG", uuid).text, &handle);
    return result == NVML_SUCCESS ? handle : NULL;
}

static void list_processes(struct nvml_usage *usage, nvmlDevice_t handle)
{
    nvmlReturn_t result = NVML_ERROR_INSUFFICIENT_SIZE;
    usage->count = PROCESSES_AT_FIRST / 2;
    for (int i = 0; i < LIST_ATTEMPTS && result == NVML_ERROR_INSUFFICIENT_SIZE; i++) {
        free(usage->processes);
        usage->count *= 2;
        usage->processes = calloc(usage->count + 1, sizeof *usage->processes);
        if ((usage->is_starved = !usage->processes))
            break;
        result =
            driver.nvmlDeviceGetComputeRunningProcesses(handle, &usage->count, usage->processes);
    }
    if (result != NVML_SUCCESS)
        nvml_usage_free(usage);
}

void nvml_usage_take(struct nvml_usage *usage, const struct device *device)
{
    *usage = (struct nvml_usage){.used = NVML_USAGE_UNKNOWN};
    struct io_guard guard;
    io_guard_begin(&guard);
    nvmlDevice_t handle = find_handle(usage, device);
    nvmlMemory_t memory;
    if (handle) {
        list_processes(usage, handle);
        if (driver.nvmlDeviceGetMemoryInfo(handle, &memory) == NVML_SUCCESS)
            usage->used = memory.used;
    }
    io_guard_end(&guard);
}

void nvml_usage_free(struct nvml_usage *usage)
{
    free(usage->processes);
    usage->processes = NULL;
    usage->count = 0;
}

static const nvmlProcessInfo_v1_t *find(const struct nvml_usage *usage, unsigned pid)
{
    for (unsigned i = 0; i < usage->count; i++)
        if (usage->processes[i].pid == pid)
            return &usage->processes[i];
    return NULL;
}

static uint64_t figure_of(const nvmlProcessInfo_v1_t *process)
{
    return process && process->usedGpuMemory ? process->usedGpuMemory : NVML_USAGE_UNKNOWN;
}

void nvml_usage_identify(struct identity *identity, const struct nvml_usage *before,
                         const struct nvml_usage *after)
{
    unsigned own = (unsigned)getpid();
    *identity = (struct identity){{own}, 1};
    /* With no list from before, our own number proves nothing, unless it is the only one. */
    if (proc_has_host_pids() || (after->count == 1 && find(after, own)) ||
        (before->processes && !find(before, own) && find(after, own)))
        return;
    identity->count = 0;
    for (unsigned i = 0; before->processes && i < after->count; i++) {
        if (find(before, after->processes[i].pid))
            continue;
        if (identity->count == NVML_USAGE_CANDIDATES) {
            identity->count = 0;
            return;
        }
        identity->pids[identity->count++] = after->processes[i].pid;
    }
}

void nvml_usage_narrow(struct identity *identity, const struct nvml_usage *usage, uint64_t resident)
{
    for (unsigned i = identity->count; usage->processes && i-- && identity->count > 1;) {
        const nvmlProcessInfo_v1_t *process = find(usage, identity->pids[i]);
        if (!process || figure_of(process) < resident)
            identity->pids[i] = identity->pids[--identity->count];
    }
}

uint64_t nvml_usage_figure(const struct identity *identity, const struct nvml_usage *usage)
{
    uint64_t smallest = NVML_USAGE_UNKNOWN;
    for (unsigned i = 0; i < identity->count; i++) {
        uint64_t figure = figure_of(find(usage, identity->pids[i]));
        if (figure == NVML_USAGE_UNKNOWN)
            return NVML_USAGE_UNKNOWN;
        smallest = min_u64(smallest, figure);
    }
    return smallest;
}

static bool all_others_match(const struct nvml_usage *these, const struct nvml_usage *those,
                             unsigned own)
{
    for (unsigned i = 0; i < these->count; i++) {
        const nvmlProcessInfo_v1_t *process = &these->processes[i];
        if (process->pid != own && (figure_of(process) == NVML_USAGE_UNKNOWN ||
                                    figure_of(process) != figure_of(find(those, process->pid))))
            return false;
    }
    return true;
}

bool nvml_usage_others_stood_still(const struct identity *identity, const struct nvml_usage *before,
                                   const struct nvml_usage *after)
{
    /* A list that lacks this process may lack others too. */
    unsigned own = identity->pids[0];
    return identity->count == 1 && before->processes && find(after, own) &&
           all_others_match(before, after, own) && all_others_match(after, before, own);
}
