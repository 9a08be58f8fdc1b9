#include "conformance/check.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    SKIPPED = 77,
    BELIEF_SECONDS = 60,
};

const CUmemPoolProps check_on_gpu = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                     .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};

static struct {
    const char *name;
    void (*run)(void);
} beliefs[128];
static size_t belief_count;

void check_register(const char *name, void (*belief)(void))
{
    beliefs[belief_count].name = name;
    beliefs[belief_count++].run = belief;
}

void check_skip(const char *why)
{
    printf("    skipped: %s is missing\n", why);
    exit(SKIPPED);
}

void *check_find(const char *name)
{
    void *library = dlopen(*name == 'n' ? "libnvidia-ml.so.1" : "libcuda.so.1", RTLD_LAZY);
    void *function = library ? dlsym(library, name) : NULL;
    if (!library) {
        printf("    %s\n", dlerror());
        exit(EXIT_FAILURE);
    }
    if (!function)
        check_skip(name);
    return function;
}

void check_between(uint64_t value, uint64_t low, uint64_t high, const char *text, int line)
{
    if (value >= low && value <= high)
        return;
    printf("    line %d: %s is %" PRId64 ", not %" PRId64, line, text, (int64_t)value,
           (int64_t)low);
    printf(low == high ? "\n" : " to %" PRIu64 "\n", high);
    exit(EXIT_FAILURE);
}

void check_note(const char *what, uint64_t value)
{
    printf("    %s: %" PRIu64 "\n", what, value);
}

void check_way(bool is_usual, bool is_other, const char *other)
{
    if (!is_usual && !is_other) {
        printf("    this is neither the usual way nor %s\n", other);
        exit(EXIT_FAILURE);
    }
    printf("    goes the way of %s\n", is_usual ? "usual drivers" : other);
}

CUfunction check_kernel(const char *declarations, const char *body)
{
    char text[1024];
    CUmodule module;
    CUfunction kernel;
    snprintf(text, sizeof text,
             ".version 6.0\n.target sm_50\n.address_size 64\n%s\n.visible .entry kernel() "
             "{\n%s\nret;\n}\n",
             declarations, body);
    OK(cuModuleLoadData, &module, text);
    OK(cuModuleGetFunction, &kernel, module, "kernel");
    return kernel;
}

void check_launch(CUfunction kernel, CUstream stream)
{
    OK(cuLaunchKernel, kernel, 1, 1, 1, 1, 1, 1, 0, stream, NULL, NULL);
}

uint64_t check_reserved(void)
{
    CUmemoryPool pool;
    uint64_t bytes;
    OK(cuDeviceGetMemPool, &pool, 0);
    OK(cuMemPoolGetAttribute, pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
    return bytes;
}

int64_t check_taken(void)
{
    static size_t last;
    size_t before = last;
    size_t total;
    OK(cuMemGetInfo_v2, &last, &total);
    return (int64_t)(before - last);
}

CUcontext check_start(void)
{
    CUcontext context;
    OK(cuInit, 0);
    OK(cuDevicePrimaryCtxRetain, &context, 0);
    OK(cuCtxSetCurrent, context);
    check_taken();
    return context;
}

CUstream check_held_stream(volatile uint32_t **gate)
{
    CUstream stream;
    OK(cuMemHostAlloc, (void **)gate, sizeof **gate, CU_MEMHOSTALLOC_DEVICEMAP);
    **gate = 0;
    OK(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
    OK(cuStreamWaitValue32_v2, stream, (uintptr_t)*gate, 1, 0);
    return stream;
}

int main(int count, char **arguments)
{
    unsigned passed = 0;
    unsigned failed = 0;
    unsigned skipped = 0;
    for (size_t i = 0; i < belief_count; i++) {
        if (count > 1 && !strstr(beliefs[i].name, arguments[1]))
            continue;
        printf("%s\n", beliefs[i].name);
        fflush(stdout);
        pid_t child = fork();
        if (child == 0) {
            alarm(BELIEF_SECONDS);
            beliefs[i].run();
            exit(EXIT_SUCCESS);
        }
        int status = -1;
        waitpid(child, &status, 0);
        bool is_skipped = WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED;
        if (status && !is_skipped)
            printf("    FAILED, with wait status %d\n", status);
        ++*(is_skipped ? &skipped : status ? &failed : &passed);
    }
    printf("conformance: %u passed, %u failed, %u skipped\n", passed, failed, skipped);
    return failed || !passed;
}
