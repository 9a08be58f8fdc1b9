"""The driver through ctypes, for the tests' jobs. `cu.MemFree_v2(address)` returns the code."""

import ctypes
import os
import signal
import struct
import sys
from ctypes import byref, c_int, c_uint32, c_uint64

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
OUT_OF_MEMORY = 2
FLOAT = 0x20


class Library:
    def __init__(self, file, prefix):
        self.file, self.prefix = file, prefix

    def __getattr__(self, name):
        function = getattr(ctypes.CDLL(self.file), self.prefix + name)
        function.restype = c_uint64 if self.prefix == "cudasim_" else c_int

        def call(*arguments):
            return function(*(c_uint64(a) if isinstance(a, int) else a for a in arguments))

        setattr(self, name, call)
        return call


cu = Library("libcuda.so.1", "cu")
sim = Library("libcuda.so.1", "cudasim_")
nvml = Library("libnvidia-ml.so.1", "nvml")


def ok(code):
    assert code == 0, f"the driver returned {code}"


def make(function, *arguments):
    """Calls a function whose first parameter is its result. None if it was out of memory."""
    out = c_uint64()
    code = function(byref(out), *arguments)
    if code == OUT_OF_MEMORY:
        return None
    ok(code)
    return out.value


def start(device=0):
    ok(cu.Init(0))
    context = make(cu.DevicePrimaryCtxRetain, device)
    assert context, "the context was refused"
    ok(cu.CtxSetCurrent(context))
    return context


def alloc(size):
    return make(cu.MemAlloc_v2, size)


def free(address):
    ok(cu.MemFree_v2(address))


def info():
    left, total = c_uint64(), c_uint64()
    ok(cu.MemGetInfo_v2(byref(left), byref(total)))
    return left.value, total.value


def room():
    return info()[0]


def charged():
    left, total = info()
    return total - left


def leave(size):
    """Takes all the room but `size`."""
    return alloc((room() - size) // (2 * MIB) * 2 * MIB)


def stream():
    return make(cu.StreamCreate, 1)


def held_stream():
    """A stream that stands still, and the function that lets it go on."""
    gate = c_uint32.from_address(make(cu.MemHostAlloc, 4, 2))
    gate.value = 0
    made = stream()
    ok(cu.StreamWaitValue32_v2(made, ctypes.addressof(gate), 1, 0))
    return made, lambda: setattr(gate, "value", 1)


def properties(device=0, location=1, kind=1):
    """For cuMemCreate and for pools alike."""
    return struct.pack("4I", kind, 0, location, device).ljust(88, b"\0")


def create(size, **where):
    return make(cu.MemCreate, size, properties(**where), 0)


def shape(width, height, depth=0, flags=0, channels=1, form=FLOAT):
    return struct.pack("3Q3I4x", width, height, depth, form, channels, flags)


def keep_reserve(device=0):
    """Makes the default pool keep what is freed, and returns it."""
    pool = make(cu.DeviceGetDefaultMemPool, device)
    ok(cu.MemPoolSetAttribute(pool, 4, byref(c_uint64(2**64 - 1))))
    return pool


def capture(on, work):
    ok(cu.StreamBeginCapture_v2(on, 0))
    work()
    graph = c_uint64()
    ok(cu.StreamEndCapture(on, byref(graph)))
    return graph.value


def ptx(data=0, local=0, calls=""):
    table = f".visible .global .b8 table[{data}];\n" if data else ""
    scratch = f".local .b8 scratch[{local}];\n" if local else ""
    scratch += f"call {calls};\n" if calls else ""
    head = ".version 6.0\n.target sm_50\n.address_size 64\n"
    return f"{head}{table}.visible .entry kernel() {{\n{scratch}ret;\n}}\n".encode()


def kernel(**needs):
    """It is loaded at its first launch."""
    library = make(cu.LibraryLoadData, ptx(**needs), 0, 0, 0, 0, 0, 0)
    return make(cu.LibraryGetKernel, library, b"kernel")


def launch(function, on=0):
    return cu.LaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, on, 0, 0)


def listings():
    """How often this process has had the simulated NVML list processes."""
    return Library("libnvidia-ml.so.1", "cudasim_").listings()


def uuid(device=0):
    raw = ctypes.create_string_buffer(16)
    ok(cu.DeviceGetUuid_v2(raw, device))
    text = raw.raw.hex()
    return "-".join(["GPU", text[:8], text[8:12], text[12:16], text[16:20], text[20:]])


def nvml_memory(name):
    """(total, free, used), which both versions of the query must agree on."""
    ok(nvml.Init_v2())
    device = c_uint64()
    ok(nvml.DeviceGetHandleByUUID(name.encode(), byref(device)))
    old, new = (c_uint64 * 3)(), (c_uint64 * 5)(2 << 24 | 40)
    ok(nvml.DeviceGetMemoryInfo(device, old))
    ok(nvml.DeviceGetMemoryInfo_v2(device, new))
    assert list(old) == [new[1], new[3], new[2] + new[4]], (list(old), list(new))
    return tuple(old)


def same(actual, wanted):
    assert actual == wanted, f"{actual} is not {wanted}"


def pause(text="ready"):
    """Tells the test, and waits for it."""
    print(text, flush=True)
    return sys.stdin.readline()


def die():
    sys.stdout.flush()
    os.kill(os.getpid(), signal.SIGKILL)
