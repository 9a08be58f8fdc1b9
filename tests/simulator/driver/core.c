/* Starting the driver, its devices, and the tests' own controls. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "simulator/driver/sim.h"

#define UNBACKED ((uint64_t)1 << 56)

int sim_device_count;
struct ranges sim_addresses;
struct ranges sim_low_addresses;
struct ranges sim_pool_addresses;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_started;
static bool is_forked;
static atomic_bool jitters;
static int cards[CARD_MAX];
static struct card_tenant *tenant;
static uint64_t reservation;
static uint64_t reservation_size;
static _Thread_local CUresult next_failure;
static _Thread_local int next_signal;
static _Thread_local bool has_taken;

static void jitter(void)
{
    if (jitters && hash_word(0, clock_now()) % 4 == 0)
        sched_yield();
}

CUresult sim_enter(unsigned call)
{
    if (is_forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    jitter();
    if (call & (CALL_TAKES | CALL_GIVES | CALL_CREATES))
        temper_wait(call & CALL_TAKES   ? DELAY_ALLOC
                    : call & CALL_GIVES ? DELAY_FREE
                                        : DELAY_CONTEXT);
    pthread_mutex_lock(&lock);
    has_taken = false;
    if (!is_started)
        return CUDA_ERROR_NOT_INITIALIZED;
    if (call & CALL_CONTEXT && !context_current())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (call & CALL_UNSAFE && stream_spoil_captures())
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    CUresult failure = call & CALL_MEMORY ? next_failure : CUDA_SUCCESS;
    next_failure -= failure;
    return failure;
}

void sim_leave(const CUresult *entered)
{
    if (is_forked)
        return;
    pthread_mutex_unlock(&lock);
    int number = has_taken ? next_signal : 0;
    next_signal -= number;
    if (number)
        raise(number);
    jitter();
}

void sim_wait(void)
{
    pthread_mutex_unlock(&lock);
    usleep(200);
    pthread_mutex_lock(&lock);
}

void *sim_new(size_t size)
{
    void *made = calloc(1, size);
    if (!made)
        abort();
    return made;
}

bool sim_take(CUdevice device, uint64_t bytes, bool is_managed)
{
    has_taken = true;
    return card_take(cards[device], bytes, is_managed);
}

void sim_give(CUdevice device, uint64_t bytes, bool is_managed)
{
    card_give(cards[device], bytes, is_managed);
}

struct card_share *sim_share(CUdevice device)
{
    return &tenant->shares[cards[device]];
}

bool sim_is_device_address(uint64_t address)
{
    return address >= UNBACKED || address - reservation < reservation_size;
}

bool sim_reserve_late(CUdevice device, unsigned times, bool *is_done)
{
    *is_done = *is_done || !temper_has(TRAIT_LATE_ADDRESSES) ||
               mmap(NULL, times * card_total(cards[device]), PROT_NONE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != MAP_FAILED;
    return *is_done;
}

static int card_named(struct span name)
{
    struct uuid wanted;
    unsigned digits = uuid_parse(name, &wanted);
    for (int card = 0; card < card_count(); card++) {
        struct uuid uuid = card_uuid(card);
        if (digits ? uuid_matches(&uuid, &wanted, digits)
                   : name.length == 1 && *name.start == '0' + card)
            return card;
    }
    return -1;
}

/* The list ends at its first entry that names no card. */
static void choose_cards(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    struct span rest = span_of(visible ? visible : "0,1,2,3,4,5,6,7");
    sim_device_count = 0;
    for (int card; rest.start && sim_device_count < CARD_MAX &&
                   (card = card_named(span_trim(span_next(&rest, ",")))) >= 0;)
        cards[sim_device_count++] = card;
}

static void after_fork(void)
{
    is_forked = true;
}

static CUresult start(void)
{
    if (card_open())
        choose_cards();
    if (!sim_device_count || !(tenant = card_enter()))
        return CUDA_ERROR_NO_DEVICE;
    /* Unified addressing: room for every card and for host memory, and none of it accessible. */
    reservation_size = 32 * GIB;
    for (int i = 0; i < sim_device_count; i++)
        reservation_size += card_total(cards[i]);
    void *map = mmap(NULL, reservation_size + PAGE, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (map == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    reservation = round_up((uintptr_t)map, PAGE);
    ranges_give(&sim_addresses, reservation, reservation_size);
    ranges_give(&sim_low_addresses, PAGE, 4 * GIB - PAGE);
    ranges_give(&sim_pool_addresses, UNBACKED, UNBACKED);
    pthread_atfork(NULL, NULL, after_fork);
    is_started = true;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    if (is_forked || flags)
        return is_forked ? CUDA_ERROR_NOT_INITIALIZED : CUDA_ERROR_INVALID_VALUE;
    pthread_mutex_lock(&lock);
    CUresult result = is_started ? CUDA_SUCCESS : start();
    pthread_mutex_unlock(&lock);
    return result;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER(CALL_PLAIN);
    *count = sim_device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER_DEVICE(CALL_PLAIN, ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device)
{
    ENTER_DEVICE(CALL_PLAIN, device);
    snprintf(name, (size_t)room, "Simulated GPU");
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int room, CUdevice device)
{
    ENTER_DEVICE(CALL_PLAIN, device);
    snprintf(id, (size_t)room, "0000:%02X:00.0", cards[device] + 1);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device)
{
    ENTER_DEVICE(CALL_PLAIN, device);
    memcpy(uuid->bytes, card_uuid(cards[device]).bytes, sizeof uuid->bytes);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device)
{
    return cuDeviceGetUuid(uuid, device);
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device)
{
    ENTER_DEVICE(CALL_PLAIN, device);
    if (!bytes)
        return CUDA_ERROR_INVALID_VALUE;
    *bytes = card_total(cards[device]);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(unsigned *bytes, CUdevice device)
{
    ENTER_DEVICE(CALL_PLAIN, device);
    *bytes = (unsigned)min_u64(card_total(cards[device]), UINT32_MAX);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
    ENTER(CALL_CONTEXT);
    int card = cards[context_current()->device];
    if (free_bytes)
        *free_bytes = sub_u64(card_total(card), card_used(card));
    if (total)
        *total = card_total(card);
    return CUDA_SUCCESS;
}

CUresult cuMemGetInfo(unsigned *free_bytes, unsigned *total)
{
    size_t wide[2];
    CUresult result = cuMemGetInfo_v2(&wide[0], &wide[1]);
    if (result == CUDA_SUCCESS) {
        *free_bytes = (unsigned)min_u64(wide[0], UINT32_MAX);
        *total = (unsigned)min_u64(wide[1], UINT32_MAX);
    }
    return result;
}

/* Those of a card of compute capability 8.0. Any other attribute is 0. */
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    static const int values[] = {
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y] = 1024,
        [CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z] = 64,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X] = INT32_MAX,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z] = 65535,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] = 49152,
        [CU_DEVICE_ATTRIBUTE_WARP_SIZE] = 32,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK] = 65536,
        [CU_DEVICE_ATTRIBUTE_CLOCK_RATE] = 1410000,
        [CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT] = 512,
        [CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT] = 16,
        [CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR] = 2048,
        [CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] = 1,
        [CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR] = 8,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR] = 167936,
        [CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR] = 65536,
        [CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY] = 1,
        [CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN] = 166912,
        [CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED] = 1,
        [CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED] = 1,
    };
    ENTER_DEVICE(CALL_PLAIN, device);
    *value = attribute < COUNT_OF(values) ? values[attribute] : 0;
    if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)
        *value = cards[device] + 1;
    if (attribute == CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)
        *value = temper_has(TRAIT_PAGEABLE);
    return CUDA_SUCCESS;
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer)
{
    ENTER_DEVICE(CALL_PLAIN, device);
    *can = 0;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult error, const char **name)
{
    *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY"
            : error                           ? "CUDA_ERROR_UNKNOWN"
                                              : "CUDA_SUCCESS";
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    *text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory"
            : error                           ? "unknown error"
                                              : "no error";
    return CUDA_SUCCESS;
}

uint64_t cudasim_held(CUdevice device)
{
    return sim_share(device)->resident + sim_share(device)->managed;
}

uint64_t cudasim_peak(CUdevice device)
{
    return sim_share(device)->peak;
}

uint64_t cudasim_held_by_all(CUdevice device)
{
    return card_used(cards[device]);
}

void cudasim_fail_next(CUresult code)
{
    next_failure = code;
}

void cudasim_raise_in_next(int signal)
{
    next_signal = signal;
}

void cudasim_jitter(void)
{
    jitters = true;
}
