/* Beliefs about start-up, lookup, contexts and modules. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "conformance/check.h"

/* A forwarding driver answers with another library's function, which has the same name. */
static bool is_exported(void *function, const char *name)
{
    Dl_info info;
    if (function == check_find(name))
        return true;
    EXPECT(dladdr(function, &info) && dlsym(dlopen(info.dli_fname, RTLD_LAZY), name) == function,
           true);
    return false;
}

BELIEF(a_lookup_gives_the_exported_function_of_that_version)
{
    void *function;
    OK(cuGetProcAddress_v2, "cuMemAlloc", &function, 3010, 0, NULL);
    bool is_usual = is_exported(function, "cuMemAlloc");
    OK(cuGetProcAddress, "cuMemAlloc", &function, 11030, 0);
    is_usual &= is_exported(function, "cuMemAlloc_v2");
    OK(cuGetProcAddress_v2, "cuCtxCreate", &function, 12000, 0, NULL);
    is_usual &= is_exported(function, "cuCtxCreate_v3");
    OK(cuGetProcAddress_v2, "cuMemAllocAsync", &function, 12000,
       CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL);
    is_usual &= is_exported(function, "cuMemAllocAsync_ptsz");
    check_way(is_usual, true, "forwarding");
}

BELIEF(a_lookup_of_an_unknown_name_fails_differently_in_the_two_forms)
{
    void *function = &function;
    CUdriverProcAddressQueryResult status;
    EXPECT(CU(cuGetProcAddress)("cuNothing", &function, 12000, 0), CUDA_ERROR_NOT_FOUND);
    OK(cuGetProcAddress_v2, "", &function, 12000, 0, &status);
    EXPECT(function, NULL);
    EXPECT(status, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
}

BELIEF(a_child_forked_after_the_start_cannot_use_the_driver)
{
    check_start();
    CUdeviceptr address;
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit((int)(CU(cuInit)(0) * 10 + CU(cuMemAlloc_v2)(&address, MIB)));
    waitpid(child, &status, 0);
    EXPECT(WEXITSTATUS(status), CUDA_ERROR_NOT_INITIALIZED * 11);
}

/* A sanitizer itself has no room under such a limit. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
BELIEF(the_start_fails_as_out_of_memory_under_a_small_address_space_limit)
{
    __typeof__(cuInit) *start = CU(cuInit);
    CUcontext context;
    setrlimit(RLIMIT_AS, &(struct rlimit){2 * GIB, 2 * GIB});
    CUresult result = start(0);
    EXPECT(result ? result : CU(cuDevicePrimaryCtxRetain)(&context, 0), CUDA_ERROR_OUT_OF_MEMORY);
}

BELIEF(a_context_or_the_first_pool_may_need_more_address_space_than_the_start)
{
    char text[64] = "";
    CUcontext context;
    CUdeviceptr address;
    OK(cuInit, 0);
    EXPECT(fgets(text, sizeof text, fopen("/proc/self/statm", "r")), text);
    uint64_t limit = strtoul(text, NULL, 10) * (uint64_t)getpagesize() + 2 * GIB;
    setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
    CUresult result = CU(cuDevicePrimaryCtxRetain)(&context, 0);
    if (result == CUDA_SUCCESS) {
        OK(cuCtxSetCurrent, context);
        result = CU(cuMemAllocAsync)(&address, MIB, NULL);
    }
    check_way(result == CUDA_SUCCESS, result == CUDA_ERROR_OUT_OF_MEMORY, "late-addresses");
}
#endif

BELIEF(the_primary_context_lives_until_its_last_release)
{
    CUcontext context = check_start();
    unsigned flags;
    int active;
    OK(cuDevicePrimaryCtxRetain, &context, 0);
    EXPECT(check_taken(), 0);
    OK(cuDevicePrimaryCtxRelease_v2, 0);
    OK(cuDevicePrimaryCtxGetState, 0, &flags, &active);
    EXPECT(active, true);
    OK(cuDevicePrimaryCtxRelease_v2, 0);
    OK(cuDevicePrimaryCtxGetState, 0, &flags, &active);
    EXPECT(active, false);
}

BELIEF(a_reset_frees_the_primary_contexts_blocks_and_leaves_it_inactive)
{
    CUcontext context = check_start();
    CUdeviceptr address;
    unsigned flags;
    int active;
    OK(cuMemAlloc_v2, &address, 256 * MIB);
    OK(cuDevicePrimaryCtxReset_v2, 0);
    OK(cuDevicePrimaryCtxGetState, 0, &flags, &active);
    EXPECT(active, false);
    OK(cuDevicePrimaryCtxRetain, &context, 0);
    OK(cuCtxSetCurrent, context);
    EXPECT_BETWEEN(llabs(check_taken()), 0, 8 * MIB);
}

BELIEF(a_modules_data_takes_memory_by_the_time_its_address_is_known)
{
    check_start();
    CUmodule module;
    CUdeviceptr address;
    size_t bytes;
    OK(cuModuleLoadData, &module,
       ".version 6.0\n.target sm_50\n.address_size 64\n.visible .global .b8 table[67108864];\n");
    OK(cuModuleGetGlobal_v2, &address, &bytes, module, "table");
    int64_t taken = check_taken();
    EXPECT_BETWEEN(taken, 64 * MIB, 72 * MIB);
    OK(cuModuleUnload, module);
    EXPECT_BETWEEN(-check_taken(), 64 * MIB, (uint64_t)taken);
}

BELIEF(a_larger_stack_limit_takes_memory_at_once)
{
    check_start();
    OK(cuCtxSetLimit, CU_LIMIT_STACK_SIZE, 4 * KIB);
    EXPECT_BETWEEN(check_taken(), 32 * MIB, 4 * GIB);
}
