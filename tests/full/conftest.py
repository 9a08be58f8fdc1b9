import importlib.util

import pytest

from harness import REAL_GPU, SIMULATOR
from outside import installed
from simulated_jax import JAX_STAND_INS, jax_variables


def with_framework(machine, name, module, *stand_ins):
    if not REAL_GPU:
        machine.python = str(installed(name) / "bin/python")
        # Preloaded, because the framework's RPATH would find NVIDIA's own first.
        machine.env["LD_PRELOAD"] = ":".join(str(SIMULATOR / file) for file in stand_ins)
    elif not importlib.util.find_spec(module):
        pytest.skip(f"this machine's Python has no {module}")
    return machine


@pytest.fixture
def pytorch(machine):
    return with_framework(machine, "pytorch", "torch", "libcudart.so.12", "libcublas.so.11")


@pytest.fixture
def new_pytorch(machine):
    return with_framework(machine, "pytorch-2.10", "torch", "libcudart.so.12", "libcublas.so.11")


@pytest.fixture(params=["pytorch", "new_pytorch"])
def either_pytorch(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def tensorflow(machine):
    stand_ins = ["libcudart.so.11.0", "libcublas.so.11", "libcusolver.so.11"]
    machine.env["CUDA_VISIBLE_DEVICES"] = machine.env.get("CUDA_VISIBLE_DEVICES", "0")
    return with_framework(machine, "tensorflow", "tensorflow", *stand_ins)


@pytest.fixture
def new_tensorflow(machine):
    """conda-forge has this release only for the CPU, so its host pool is made to look like a GPU's."""
    machine.env.update(
        TF_CPU_ALLOCATOR_USE_BFC="true",
        TF_CPU_BFC_MEM_LIMIT_IN_MB="1536",
        TF_ENABLE_ONEDNN_OPTS="0",
    )
    return with_framework(
        machine, "tensorflow-2.19", "tensorflow", "libcudart.so.12", "libhost_pool.so"
    )


@pytest.fixture
def jax(machine):
    machine.env["CUDA_VISIBLE_DEVICES"] = machine.env.get("CUDA_VISIBLE_DEVICES", "0")
    if not REAL_GPU:
        machine.env.update(jax_variables(machine.env["PYTHONPATH"]))
    return with_framework(machine, "jax", "jax", *JAX_STAND_INS)


@pytest.fixture
def cupy(machine):
    if not REAL_GPU:
        machine.env["CUDA_PATH"] = str(installed("cupy"))
        machine.env["CUPY_CACHE_DIR"] = str(machine.folder / "kernels")
    return with_framework(machine, "cupy", "cupy", "libcudart.so.11.0")
