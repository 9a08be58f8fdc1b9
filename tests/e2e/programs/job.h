/* What the test jobs share. */
#ifndef TESTS_JOB_H
#define TESTS_JOB_H

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "simulator/api.h"

#define SAME(value, wanted) same((long long)(value), (long long)(wanted), #value, __LINE__)
#define OK(call) SAME(call, 0)

static inline void same(long long value, long long wanted, const char *text, int line)
{
    if (value != wanted) {
        fprintf(stderr, "line %d: %s is %lld, not %lld\n", line, text, value, wanted);
        exit(1);
    }
}

static inline CUcontext start(CUdevice device)
{
    CUcontext context;
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, device));
    OK(cuCtxSetCurrent(context));
    return context;
}

#endif
