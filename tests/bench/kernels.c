/* Times 300 kernels on the simulator. Prints the nanoseconds of loading and first launching them
 * all, of a step that launches them and also loads and unloads a module, and of one launch. */
#include <stdio.h>
#include <stdlib.h>

#include "simulator/api.h"

enum {
    KERNELS = 300,
    STEPS = 2000,
};

static const char code[] = ".version 6.0\n.entry kernel() {}";
static const char with_data[] = ".version 6.0\n.global .b8 table[4194304];\n.entry kernel() {}";
static CUfunction kernels[KERNELS];

static void must(CUresult result)
{
    if (result != CUDA_SUCCESS)
        abort();
}

static void launch(CUfunction kernel)
{
    must(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

static void launch_all(void)
{
    for (int i = 0; i < KERNELS; i++)
        launch(kernels[i]);
}

static CUmodule load(const char *image, CUfunction *kernel)
{
    CUmodule module;
    must(cuModuleLoadData(&module, image));
    must(cuModuleGetFunction(kernel, module, "kernel"));
    launch(*kernel);
    return module;
}

int main(void)
{
    CUcontext context;
    must(cuInit(0));
    must(cuDevicePrimaryCtxRetain(&context, 0));
    must(cuCtxSetCurrent(context));
    uint64_t start = clock_now();
    for (int i = 0; i < KERNELS; i++)
        load(code, &kernels[i]);
    uint64_t loaded = clock_now();
    for (int step = 0; step < STEPS; step++) {
        launch_all();
        must(cuModuleUnload(load(with_data, &(CUfunction){0})));
    }
    uint64_t stepped = clock_now();
    uint64_t best = UINT64_MAX;
    for (int step = 0; step < STEPS; step++) {
        uint64_t before = clock_now();
        launch_all();
        best = min_u64(best, clock_now() - before);
    }
    printf("%.0f %.0f %.2f\n", (double)(loaded - start), (double)(stepped - loaded) / STEPS,
           (double)best / KERNELS);
    return 0;
}
