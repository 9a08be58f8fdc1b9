/* A stand-in for cuDNN, which JAX starts whether or not it has a use for it. */
#include "simulator/runtime/stand_in.h"

enum {
    MAJOR = 9,
    MINOR = 19,
};

CREATES(cudnnCreate)
ACCEPTED(cudnnDestroy)
DEFINE(cudnnGetProperty, (int part, int *out), *out = part == 0 ? MAJOR : part == 1 ? MINOR : 0)

EXPORTED size_t cudnnGetVersion(void);
size_t cudnnGetVersion(void)
{
    return MAJOR * 10000 + MINOR * 100;
}
