#include "stacks/native.h"

#define UNW_LOCAL_ONLY
#include <dlfcn.h>
#include <libunwind.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/uio.h>
#include <ucontext.h>
#include <unistd.h>

#include "core/base/io_guard.h"
#include "core/base/unwinder.h"
#include "core/log/log.h"

#define STACK_HEADROOM (40 * KIB)
#define QUOTED(name) #name
#define FIND(library, name) dlsym(library, QUOTED(name))

static struct unwinder {
    int (*backtrace)(void **, int);
    int (*init_local)(unw_cursor_t *, void *);
    int (*step)(unw_cursor_t *);
    int (*get_reg)(unw_cursor_t *, unw_regnum_t, unw_word_t *);
} unwinder;
static atomic_bool is_loaded;
static bool avoids_cache;

static THREAD_LOCAL struct {
    uintptr_t bottom;
    uintptr_t top;
    bool was_asked;
} own_stack;

static void ask_for_stack(void)
{
    own_stack.was_asked = true;
    struct io_guard guard;
    io_guard_begin(&guard);
    pthread_attr_t attributes;
    void *bottom;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        if (pthread_attr_getstack(&attributes, &bottom, &size) == 0) {
            own_stack.bottom = (uintptr_t)bottom;
            own_stack.top = own_stack.bottom + size;
        }
        pthread_attr_destroy(&attributes);
    }
    io_guard_end(&guard);
}

bool native_has_headroom(void)
{
    if (!own_stack.was_asked)
        ask_for_stack();
    /* On a coroutine's stack the room cannot be known, and this wraps round to "enough". */
    return (uintptr_t)__builtin_frame_address(0) - own_stack.bottom > STACK_HEADROOM;
}

const uintptr_t *native_stack_top(void)
{
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return here >= own_stack.bottom && here < own_stack.top ? (const uintptr_t *)own_stack.top
                                                            : NULL;
}

/* libunwind's own check writes to a pipe, through descriptor numbers that the job may since have
 * reused for its files. */
__attribute__((no_sanitize("address", "thread"))) static int
access_memory(unw_addr_space_t space, unw_word_t address, unw_word_t *value, int write,
              void *argument)
{
    (void)space;
    (void)argument;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    if (write) {
        *(unw_word_t *)address = *value;
        return 0;
    }
    if (here >= own_stack.bottom && address >= here && address < own_stack.top &&
        own_stack.top - address >= sizeof *value) {
        *value = *(const unw_word_t *)address;
        return 0;
    }
    struct iovec to = {value, sizeof *value};
    struct iovec from = {(void *)address, sizeof *value};
    return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof *value ? 0 : -UNW_EINVAL;
}

bool native_attach(void)
{
    if (is_loaded)
        return true;
    void *library = unwinder_open((void *)native_attach);
    if (!library) {
        log_note(LOG_NOTE_NO_NATIVE_STACKS, "No native stacks: %s.", dlerror());
        return false;
    }
    struct unwinder found = {FIND(library, unw_backtrace), FIND(library, unw_init_local),
                             FIND(library, unw_step), FIND(library, unw_get_reg)};
    unw_accessors_t *(*get_accessors)(unw_addr_space_t) = FIND(library, unw_get_accessors);
    unw_addr_space_t *local_space = FIND(library, unw_local_addr_space);
    if (!found.backtrace || !found.init_local || !found.step || !found.get_reg || !get_accessors ||
        !local_space) {
        log_note(LOG_NOTE_NO_NATIVE_STACKS, "No native stacks: libunwind.so.8 lacks a function.");
        return false;
    }
    static atomic_flag is_taken;
    if (atomic_flag_test_and_set(&is_taken))
        return true;
    get_accessors(*local_space)->access_mem = access_memory;
    unwinder = found;
    /* The cache is freed so late in a thread's exit that ThreadSanitizer crashes on its lock. */
    avoids_cache = dlsym(RTLD_DEFAULT, "__tsan_init") != NULL;
    is_loaded = true;
    return true;
}

__attribute__((noinline)) static int step_through(void **addresses, int room)
{
    ucontext_t context;
    unw_cursor_t cursor;
    unw_word_t address;
    int count = 0;
    if (getcontext(&context) != 0 || unwinder.init_local(&cursor, &context) != 0)
        return 0;
    while (count < room && unwinder.step(&cursor) > 0 &&
           unwinder.get_reg(&cursor, UNW_REG_IP, &address) == 0)
        addresses[count++] = (void *)address;
    return count;
}

int native_capture(void **addresses, int room, bool cautious)
{
    if (!is_loaded)
        return 0;
    return cautious || avoids_cache ? step_through(addresses, room)
                                    : unwinder.backtrace(addresses, room);
}
