"""A stand-in framework, for jobs whose own lines matter. Sizes are MiB. See `as_library`."""

import ctypes

from cuda import MIB, alloc, cu, make, stream


def zeros(size):
    return alloc(size * MIB)


def ones(size):
    return alloc(size * MIB)


def linear(size):
    return alloc(size * MIB)


def pooled(size):
    return make(cu.MemAllocAsync, size * MIB, stream())


def mark(label):
    ctypes.CDLL(None).vramcap_mark(label)
