import importlib.util

import pytest

from harness import REAL_GPU, SIMULATOR
from outside import installed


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
