"""churn.py SEED STEPS: the same random calls for each seed, of every kind that a log has. Tensors
are told as PyTorch tells them."""

import ctypes
import random
import sys
from ctypes import c_char_p, c_int16, c_int64, c_void_p

from cuda import KIB, MIB, alloc, cu, die, free, make, ok, start

own = ctypes.CDLL(None)
own.dlvsym.restype = c_void_p


def export(name, *types):
    return ctypes.CFUNCTYPE(None, *types)(own.dlvsym(None, name, c_char_p(b"VRAMCAP")))


tell = export(b"_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", *[c_int64] * 4, c_int16)
fail = export(b"_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", *[c_int64] * 3, c_int16)


def tensor(gpu, size, pool):
    address = chance.randrange(1, 5000) * 512  # at times one that is in use
    tell(address, size, 0, pool, gpu << 8 | 1)
    return lambda: tell(address, -size, 0, pool // 2, gpu << 8 | 1)


def block(gpu, size, pool):
    address = alloc(size)
    if not address and chance.random() < 0.5:
        fail(size, pool // 2, pool, gpu << 8 | 1)
    return address and (lambda: free(address))


def pooled(gpu, size, pool):
    address = make(cu.MemAllocAsync, size, 0)
    return address and (lambda: (ok(cu.MemFreeAsync(address, 0)), ok(cu.CtxSynchronize())))


def pinned(gpu, size, pool):
    address = make(cu.MemHostAlloc, size // 1024 + 1, 0)
    return lambda: ok(cu.MemFreeHost(address))


def through(depth, take, *arguments):
    return through(depth - 1, take, *arguments) if depth else take(*arguments)


def run(steps):
    contexts = [start(0), start(1)]
    held = {}
    for step in range(steps):
        if chance.random() < 0.01:
            own.vramcap_mark(f"step {step}".encode())
        # Low slots turn over fast, and high ones last.
        slot = int(200 * chance.random() ** 6)
        gpu = slot % 2
        ok(cu.CtxSetCurrent(contexts[gpu]))
        give_back = held.pop(slot, None)
        if give_back:
            give_back()
        else:
            take = chance.choice([tensor, tensor, tensor, block, block, pooled, pinned])
            size = chance.randrange(1, chance.choice([300 * KIB, MIB, 40 * MIB]))
            held[slot] = through(chance.randrange(4), take, gpu, size, chance.randrange(900 * MIB))


if __name__ == "__main__":
    chance = random.Random(int(sys.argv[1]))
    run(int(sys.argv[2]))
    die()
