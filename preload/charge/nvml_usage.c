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

static nvmlDevice_t do_without(struct survey *survey)
{
    survey->is_starved = lacks_room_to_start();
    is_missing = !survey->is_starved;
    return NULL;
}

static nvmlDevice_t find_handle(struct survey *survey, const struct device *device)
{
    if (is_missing)
        return NULL;
    if (!driver_attach(LIBRARY_NVML, ATTACH_OR_LOAD) || !driver.nvmlInit_v2 ||
        !driver.nvmlDeviceGetComputeRunningProcesses)
        return do_without(survey);
    nvmlDevice_t handle;
    const struct uuid *uuid = &device->gpu.card.uuid;
    static atomic_bool is_started;
    nvmlReturn_t result = NVML_ERROR_UNINITIALIZED;
    if (is_started)
        result = driver.nvmlDeviceGetHandleByUUID(uuid_format("GPU", uuid).text, &handle);
    /* Starts are counted, but a job that shuts NVML down once too often undoes ours. */
    if (result == NVML_ERROR_UNINITIALIZED) {
        if (driver.nvmlInit_v2() != NVML_SUCCESS)
            return do_without(survey);
        is_started = true;
        result = driver.nvmlDeviceGetHandleByUUID(uuid_format("GPU", uuid).text, &handle);
    }
    if (result != NVML_SUCCESS)
        result = driver.nvmlDeviceGetHandleByUUID(uuid_format("MIG", uuid).text, &handle);
    return result == NVML_SUCCESS ? handle : NULL;
}

static void list_processes(struct survey *survey, nvmlDevice_t handle)
{
    nvmlReturn_t result = NVML_ERROR_INSUFFICIENT_SIZE;
    survey->count = PROCESSES_AT_FIRST / 2;
    for (int i = 0; i < LIST_ATTEMPTS && result == NVML_ERROR_INSUFFICIENT_SIZE; i++) {
        free(survey->processes);
        survey->count *= 2;
        survey->processes = calloc(survey->count + 1, sizeof *survey->processes);
        if ((survey->is_starved = !survey->processes))
            break;
        result =
            driver.nvmlDeviceGetComputeRunningProcesses(handle, &survey->count, survey->processes);
    }
    if (result != NVML_SUCCESS)
        survey_free(survey);
}

void survey_take(struct survey *survey, const struct device *device)
{
    *survey = (struct survey){.used = SURVEY_UNKNOWN};
    struct io_guard guard;
    io_guard_begin(&guard);
    nvmlDevice_t handle = find_handle(survey, device);
    nvmlMemory_t memory;
    if (handle) {
        list_processes(survey, handle);
        if (driver.nvmlDeviceGetMemoryInfo(handle, &memory) == NVML_SUCCESS)
            survey->used = memory.used;
    }
    io_guard_end(&guard);
}

void survey_free(struct survey *survey)
{
    free(survey->processes);
    survey->processes = NULL;
    survey->count = 0;
}

static const nvmlProcessInfo_v1_t *find(const struct survey *survey, unsigned pid)
{
    for (unsigned i = 0; i < survey->count; i++)
        if (survey->processes[i].pid == pid)
            return &survey->processes[i];
    return NULL;
}

static uint64_t figure_of(const nvmlProcessInfo_v1_t *process)
{
    return process && process->usedGpuMemory ? process->usedGpuMemory : SURVEY_UNKNOWN;
}

void survey_identify(struct identity *identity, const struct survey *before,
                     const struct survey *after)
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
        if (identity->count == SURVEY_CANDIDATES) {
            identity->count = 0;
            return;
        }
        identity->pids[identity->count++] = after->processes[i].pid;
    }
}

void survey_narrow(struct identity *identity, const struct survey *survey, uint64_t resident)
{
    for (unsigned i = identity->count; survey->processes && i-- && identity->count > 1;) {
        const nvmlProcessInfo_v1_t *process = find(survey, identity->pids[i]);
        if (!process || figure_of(process) < resident)
            identity->pids[i] = identity->pids[--identity->count];
    }
}

uint64_t survey_figure(const struct identity *identity, const struct survey *survey)
{
    uint64_t smallest = SURVEY_UNKNOWN;
    for (unsigned i = 0; i < identity->count; i++) {
        uint64_t figure = figure_of(find(survey, identity->pids[i]));
        if (figure == SURVEY_UNKNOWN)
            return SURVEY_UNKNOWN;
        smallest = min_u64(smallest, figure);
    }
    return smallest;
}

static bool all_others_match(const struct survey *these, const struct survey *those, unsigned own)
{
    for (unsigned i = 0; i < these->count; i++) {
        const nvmlProcessInfo_v1_t *process = &these->processes[i];
        if (process->pid != own && (figure_of(process) == SURVEY_UNKNOWN ||
                                    figure_of(process) != figure_of(find(those, process->pid))))
            return false;
    }
    return true;
}

bool survey_others_stood_still(const struct identity *identity, const struct survey *before,
                               const struct survey *after)
{
    /* A list that lacks this process may lack others too. */
    unsigned own = identity->pids[0];
    return identity->count == 1 && before->processes && find(after, own) &&
           all_others_match(before, after, own) && all_others_match(after, before, own);
}
