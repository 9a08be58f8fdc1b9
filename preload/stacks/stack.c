#include "stacks/stack.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/table.h"
#include "record/log.h"
#include "stacks/module.h"
#include "stacks/native.h"
#include "stacks/python.h"

enum {
    NATIVE_MAX = 127,
    PYTHON_MAX = 192,
    /* Past this the memory of what was logged is dropped, and frames are logged again. */
    REMEMBERED_MAX = 32768,
};

_Static_assert(NATIVE_MAX + PYTHON_MAX < LOG_STACK_MAX, "the reader must be able to hold a stack");

struct remembered {
    struct entry entry; /* the key is a 64-bit hash of a whole stack, a frame or a text */
    uint32_t id;
};

struct capture {
    void *native[NATIVE_MAX];
    int native_start;
    int native_end;
    struct python_frame python[PYTHON_MAX];
    int python_count;
};

enum salt {
    SALT_STACK = 1,
    SALT_NATIVE,
    SALT_PYTHON,
    SALT_TEXT,
    SALT_OP,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct table remembered;
static uint32_t last_frame;
static uint32_t last_text;

static atomic_uint record;
static struct extent {
    atomic_uintptr_t start;
    atomic_uintptr_t end;
} own_code, interpreter_code;

static void find_extent(struct extent *extent, uintptr_t address)
{
    struct module module = module_extent(address);
    extent->start = module.start;
    extent->end = module.end;
}

static bool is_within(const struct extent *extent, const void *address)
{
    return (uintptr_t)address < extent->end && (uintptr_t)address >= extent->start;
}

void stack_attach(void)
{
    unsigned wanted = settings_get()->record;
    if (wanted & RECORD_PYTHON) {
        python_attach();
        find_extent(&interpreter_code, python_address());
    }
    if ((wanted & RECORD_NATIVE) && log_is_on()) {
        find_extent(&own_code, (uintptr_t)stack_attach);
        native_attach();
    }
    dlerror();
    record = wanted;
}

static uint32_t recall(uint64_t key)
{
    const struct remembered *found = table_find(&remembered, key);
    return found ? found->id : 0;
}

static uint32_t remember(uint64_t key, uint32_t id)
{
    if (table_count(&remembered) >= REMEMBERED_MAX)
        table_clear(&remembered);
    struct remembered *made = table_create(&remembered, key, sizeof *made);
    if (made)
        made->id = id;
    return id;
}

static uint32_t intern_text(const char *text)
{
    uint64_t key = hash_text(SALT_TEXT, text);
    uint32_t id = recall(key);
    if (id)
        return id;
    struct log_text body = {.id = ++last_text};
    LOG_RECORD_TEXT(LOG_TEXT, LOG_GPU_NONE, body, text);
    return remember(key, body.id);
}

static uint32_t intern_python(uint32_t parent, const struct python_frame *frame)
{
    static char text[4096];
    uint64_t key = hash_word(hash_word(SALT_PYTHON, parent), python_fingerprint(frame));
    pthread_mutex_lock(&lock);
    uint32_t id = recall(key);
    if (!id) {
        struct log_python_frame body = {.parent = parent, .line = (uint32_t)python_line(frame)};
        python_file(frame, text, sizeof text);
        body.file = intern_text(text);
        python_function(frame, text, sizeof text);
        body.function = intern_text(text);
        body.id = ++last_frame;
        LOG_RECORD(LOG_PYTHON_FRAME, LOG_GPU_NONE, body);
        id = remember(key, body.id);
    }
    pthread_mutex_unlock(&lock);
    return id;
}

static uint32_t intern_native(uint32_t parent, uintptr_t address)
{
    struct module module = module_of(address - 1);
    struct log_native_frame body = {
        .parent = parent, .module = module.id, .address = address - module.bias};
    uint64_t key = hash_bytes(SALT_NATIVE, &body, sizeof body);
    pthread_mutex_lock(&lock);
    uint32_t id = recall(key);
    if (!id) {
        body.id = ++last_frame;
        LOG_RECORD(LOG_NATIVE_FRAME, LOG_GPU_NONE, body);
        id = remember(key, body.id);
    }
    pthread_mutex_unlock(&lock);
    return id;
}

static uint64_t capture_python(struct capture *capture, uint64_t hash)
{
    struct python_frame frame;
    for (bool more = python_first(&frame); more && capture->python_count < PYTHON_MAX;
         more = python_next(&frame)) {
        capture->python[capture->python_count++] = frame;
        hash = hash_word(hash, python_fingerprint(&frame));
    }
    return hash;
}

/* Our own frames are left out, and so is the interpreter where Python frames stand for it. */
static uint64_t capture_native(struct capture *capture, uint64_t hash)
{
    /* libunwind's cache never forgets an unloaded file, and would misread the next one there. */
    uint64_t generation = module_generation();
    int count = native_capture(capture->native, NATIVE_MAX, generation != 0);
    int at = 0;
    while (at < count && is_within(&own_code, capture->native[at]))
        at++;
    capture->native_start = at;
    for (; at < count; at++) {
        if (capture->python_count && is_within(&interpreter_code, capture->native[at]))
            break;
        hash = hash_word(hash, (uintptr_t)capture->native[at]);
    }
    capture->native_end = at;
    return hash_word(hash, generation);
}

__attribute__((noinline)) static uint32_t capture_and_intern(unsigned wanted)
{
    struct capture capture;
    capture.native_start = capture.native_end = capture.python_count = 0;
    uint64_t key = SALT_STACK;
    if (wanted & RECORD_PYTHON)
        key = capture_python(&capture, key);
    if (wanted & RECORD_NATIVE)
        key = capture_native(&capture, key);
    pthread_mutex_lock(&lock);
    uint32_t id = recall(key);
    pthread_mutex_unlock(&lock);
    if (id)
        return id;

    for (int i = capture.python_count; i--;)
        id = intern_python(id, &capture.python[i]);
    for (int i = capture.native_end; i-- > capture.native_start;)
        if (!is_within(&own_code, capture.native[i]))
            id = intern_native(id, (uintptr_t)capture.native[i]);
    pthread_mutex_lock(&lock);
    if (id && !recall(key))
        remember(key, id);
    pthread_mutex_unlock(&lock);
    return id;
}

uint32_t stack_capture(void)
{
    unsigned wanted = record & (RECORD_NATIVE | RECORD_PYTHON);
    return wanted && log_is_on() && native_has_headroom() ? capture_and_intern(wanted) : 0;
}

uint32_t stack_under_op(uint32_t stack, const char *op, const char *shape)
{
    if (!op || !*op)
        return stack;
    uint64_t key = hash_text(hash_text(hash_word(SALT_OP, stack), op), shape ? shape : "");
    pthread_mutex_lock(&lock);
    uint32_t id = recall(key);
    if (!id) {
        struct log_op_frame body = {.parent = stack, .name = intern_text(op)};
        body.shape = shape ? intern_text(shape) : 0;
        body.id = ++last_frame;
        LOG_RECORD(LOG_OP_FRAME, LOG_GPU_NONE, body);
        id = remember(key, body.id);
    }
    pthread_mutex_unlock(&lock);
    return id;
}
