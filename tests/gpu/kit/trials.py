"""trials.py NAME: one framework's work, with vramcap's charge compared to NVML's figure."""

import ctypes
import importlib
import statistics
import sys
import time

MIB = 1 << 20
TOLERANCE = 8 * MIB
driver, nvml = ctypes.CDLL("libcuda.so.1"), ctypes.CDLL("libnvidia-ml.so.1")
mismatches = []


def framework(name):
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        print(error)
        sys.exit(77)
    print(name, module.__version__)
    return module


def listed():
    """What NVML's listing gives for all processes, which vramcap does not alter."""
    uuid, handle = ctypes.create_string_buffer(16), ctypes.c_void_p()
    assert driver.cuInit(0) == driver.cuDeviceGetUuid_v2(uuid, 0) == nvml.nvmlInit_v2() == 0
    text = uuid.raw.hex()
    name = "-".join([text[:8], text[8:12], text[12:16], text[16:20], text[20:]])
    for kind in "GPU", "MIG":
        if nvml.nvmlDeviceGetHandleByUUID(f"{kind}-{name}".encode(), ctypes.byref(handle)) == 0:
            break
    count, entries = ctypes.c_uint(256), (ctypes.c_uint64 * 512)()
    assert nvml.nvmlDeviceGetComputeRunningProcesses(handle, ctypes.byref(count), entries) == 0
    return sum(entries[1 : 2 * count.value : 2])


def compare(moment):
    context, left, total = ctypes.c_void_p(), ctypes.c_size_t(), ctypes.c_size_t()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == driver.cuCtxSynchronize() == 0
    assert driver.cuMemGetInfo_v2(ctypes.byref(left), ctypes.byref(total)) == 0
    charged, theirs = total.value - left.value, listed() - others
    print(f"{moment:24} charged {charged / MIB:6.0f} MiB, NVML {theirs / MIB:6.0f} MiB", flush=True)
    if abs(charged - theirs) > TOLERANCE or theirs > total.value + 32 * MIB:
        mismatches.append(moment)


def fill(make, error):
    held = []
    try:
        while len(held) < 64:
            held.append(make(256 * MIB))
        mismatches.append("nothing was refused")
    except error:
        compare("at the limit")


def training(torch, prepare=lambda model: model):
    nn = torch.nn
    layers = [nn.Sequential(nn.Linear(1024, 1024), nn.GELU()) for _ in range(8)]
    model = prepare(nn.Sequential(*layers).cuda())
    optimiser = torch.optim.SGD(model.parameters(), 0.01)
    batch = torch.randn(256, 1024, device="cuda")

    def step():
        optimiser.zero_grad()
        model(batch).square().mean().backward()
        optimiser.step()

    return step


def pytorch(prepare=lambda model: model):
    torch = framework("torch")
    step = training(torch, prepare)
    compare("with a model")
    for _ in range(3):
        step()
    compare("after three steps")
    fill(lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"), RuntimeError)
    torch.cuda.empty_cache()
    compare("after empty_cache")


def compiled():
    pytorch(lambda model: sys.modules["torch"].compile(model))


def graphs():
    torch = framework("torch")
    values = torch.ones(MIB, device="cuda").add_(1)
    for count in range(1, 4):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(1000):
                values.add_(1)
        graph.replay()
        compare(f"after graph {count}")


def jax():
    jax = framework("jax")
    assert jax.default_backend() == "gpu", "JAX did not find the GPU"
    jax.jit(lambda x: x @ x)(jax.numpy.ones((1024, 1024))).block_until_ready()
    compare("after jit")
    fill(lambda size: jax.numpy.zeros(size, "uint8").block_until_ready(), Exception)


def cupy():
    cupy = framework("cupy")
    (cupy.ones((1024, 1024)) * 2).sum()
    compare("after two kernels")
    fill(lambda size: cupy.empty(size, "uint8"), MemoryError)


def step():
    torch = framework("torch")
    train, times = training(torch), []
    for _ in range(300):
        start = time.perf_counter()
        train()
        torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - start))
    print(f"first {times[0]:.0f} ms, median of the rest {statistics.median(times[1:]):.3f} ms")


others = listed()
globals()[sys.argv[1]]()
sys.exit(f"the charge is wrong: {', '.join(mismatches)}" if mismatches else 0)
