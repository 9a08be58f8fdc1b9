#include "frameworks/caller.h"

#include <dlfcn.h>
#include <strings.h>

#include "account/ledger.h"
#include "charge/charge.h"
#include "core/base/spare_stack.h"
#include "stacks/native.h"

enum {
    DEPTH = 32
};

enum caller {
    CALLER_OTHER,
    CALLER_PYTORCH,
    CALLER_CONVOLUTION, /* PyTorch, asking for a convolution's workspace */
    CALLER_CUPY,
    CALLER_XLA, /* TensorFlow or JAX */
};

struct search {
    struct native_frame frame;
    enum caller caller;
};

static bool is_xla(const char *file)
{
    return text_starts(file, "libtensorflow") || strstr(file, "pywrap_tensorflow") ||
           text_starts(file, "xla_") || text_starts(file, "libjax");
}

/* Finds the framework from the names of the libraries on the stack.
 *
 * The library that called CUDA directly decides. So memory that cuBLAS takes under PyTorch is not
 * counted as PyTorch's. CuPy is found at any depth, since its pool calls CUDA through another
 * library of its own.
 *
 * For PyTorch, we then look at the first named function outside its allocator. For a convolution's
 * workspace that is the convolution itself, while for a tensor it is a function that makes
 * tensors. */
static void search_callers(void *data)
{
    struct search *search = data;
    struct native_stack stack;
    Dl_info own = {0};
    Dl_info info;
    bool has_left_cuda = false;
    native_capture(&stack, search->frame, NULL);
    dladdr(search_callers, &own);
    for (int i = 0; i < stack.count && i < DEPTH; i++) {
        if (!dladdr((char *)stack.returns[i] - 1, &info) || info.dli_fbase == own.dli_fbase)
            continue;
        const char *file = text_file_name(info.dli_fname);
        if (search->caller == CALLER_PYTORCH && info.dli_sname && !text_starts(file, "libc10")) {
            search->caller =
                strstr(info.dli_sname, "convolution") ? CALLER_CONVOLUTION : CALLER_PYTORCH;
            return;
        }
        if (strstr(info.dli_fname, "/cupy/cuda/memory."))
            search->caller = CALLER_CUPY;
        else if (!has_left_cuda && text_starts(file, "libc10_cuda"))
            search->caller = CALLER_PYTORCH;
        else if (!has_left_cuda && is_xla(file))
            search->caller = CALLER_XLA;
        has_left_cuda |= !text_starts(file, "libcuda");
    }
}

static enum caller find_caller(void)
{
    struct search search = {NATIVE_THIS_FRAME, CALLER_OTHER};
    spare_stack_call(search_callers, &search);
    return search.caller;
}

/* Returns whether XLA has been told to use no pool, and to ask the driver for each tensor. */
static bool xla_has_no_pool(void)
{
    const char *jax = option_getenv("XLA_PYTHON_CLIENT_ALLOCATOR");
    const char *tensorflow = option_getenv("TF_GPU_ALLOCATOR");
    return (jax && strcasecmp(jax, "platform") == 0) ||
           (tensorflow && strcmp(tensorflow, "cuda_malloc") == 0);
}

static enum need need_of(const struct refusal *refusal)
{
    enum caller caller = find_caller();
    /* If a workspace is refused, PyTorch tries a convolution algorithm that needs less. Even the
     * most frugal one may need a little, so a small workspace is treated like a tensor. */
    if (caller == CALLER_CONVOLUTION && refusal->requested > LEDGER_PAGE)
        return NEED_NONE;
    /* A stream-ordered pool has been trimmed by now, so its owner has no cache left to empty. */
    if (caller == CALLER_OTHER || refusal->kind == LOG_KIND_POOLED)
        return NEED_NOW;
    /* XLA's pool asks for more than it needs, and after each refusal it asks for less. */
    if (caller == CALLER_XLA)
        return xla_has_no_pool() ? NEED_NOW : NEED_NONE;
    return caller == CALLER_CUPY ? cupy_need(refusal) : pytorch_need(refusal);
}

/* XLA's pool asks for less and less, until a request succeeds or it gives up. The time between its
 * requests says nothing, since a busy machine can make that seconds. */
static bool is_backing_off(const struct refusal *refusal)
{
    bool is_less = refusal->requested < thread_requests.refused;
    thread_requests.refused = refusal->requested;
    return is_less && refusal->kind != LOG_KIND_POOLED && !xla_has_no_pool();
}

static THREAD_LOCAL enum caller refused;

static bool is_retry(const struct refusal *refusal)
{
    refused = refusal->kind == LOG_KIND_OVERHEAD ? CALLER_OTHER : find_caller();
    return refused == CALLER_CUPY  ? cupy_is_retry(refusal)
           : refused == CALLER_XLA ? is_backing_off(refusal)
                                   : refused != CALLER_OTHER && pytorch_is_retry(refusal);
}

static void after(void)
{
    if (refused == CALLER_CUPY)
        cupy_after_refusal();
}

__attribute__((constructor)) static void set_callbacks(void)
{
    static const struct refusal_callbacks callbacks = {need_of, is_retry, after};
    refusal_callbacks = &callbacks;
}
