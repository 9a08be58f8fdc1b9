#include "stacks/native.h"

#include <errno.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/io_guard.h"
#include "core/base/util.h"
#include "stacks/unwind_rule.h"

#define STACK_HEADROOM (40 * KIB)
#define SMALLEST_PAGE (4 * KIB)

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

/* Moves `top` up over the pages that can be read, which is how a coroutine's stack is explored.
 * The kernel reads a signal mask before it rejects the request, and no sandbox forbids
 * that call. */
static bool extend(uintptr_t *top, uintptr_t wanted)
{
    for (; *top < wanted && wanted - *top < 8 * MIB; *top += SMALLEST_PAGE)
        if (syscall(SYS_rt_sigprocmask, -1, *top, NULL, sizeof(uint64_t)) == 0 || errno != EINVAL)
            return false;
    return *top >= wanted;
}

static uintptr_t without_signature(uintptr_t address)
{
#ifdef __aarch64__
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint 7 // xpaclri" : "+r"(link));
    return link;
#else
    return address;
#endif
}

__attribute__((noinline, no_sanitize("address", "thread"))) int
native_capture(void **addresses, int room, uint64_t generation)
{
    uintptr_t address = (uintptr_t)__builtin_return_address(0);
    uintptr_t sp = (uintptr_t)__builtin_dwarf_cfa();
    uintptr_t fp = *(const uintptr_t *)__builtin_frame_address(0);
    uintptr_t own_top = (uintptr_t)native_stack_top();
    uintptr_t top = own_top ? own_top : round_up(sp, SMALLEST_PAGE);
    int count = 0;
    while (count < room && address) {
        addresses[count++] = (void *)address;
        struct unwind_rule rule = unwind_rule_at(address, generation);
        uintptr_t next = add_u64(rule.base == UNWIND_FROM_FP ? fp : sp, rule.size);
        uint64_t reach = max_u64(rule.return_address, rule.frame_pointer) * sizeof next;
        if (rule.base == UNWIND_NOWHERE || next % sizeof next || next < sp + reach ||
            (next > top && (own_top || !extend(&top, next))))
            break;
        const uintptr_t *end = (const uintptr_t *)(sp = next);
        address = without_signature(end[-rule.return_address]);
        fp = rule.frame_pointer ? end[-rule.frame_pointer] : fp;
    }
    return count;
}
