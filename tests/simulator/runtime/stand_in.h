/* Defines the functions of a library that computes nothing. */
#ifndef VRAMCAP_STAND_IN_H
#define VRAMCAP_STAND_IN_H

#include "core/base/util.h"

#define DEFINE(name, parameters, ...)                                                              \
    EXPORTED int name parameters;                                                                  \
    int name parameters                                                                            \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
        return 0;                                                                                  \
    }
#define ACCEPTED(name) DEFINE(name, (void), )
#define CREATES(name) DEFINE(name, (const void **handle), *handle = "")
#define ANSWERS(name, value) DEFINE(name, (void *handle, int *out), *out = (value))

#endif
