"""What each framework needs in order to run, unedited, on a machine with no card."""

from __future__ import annotations

import importlib
import os
from typing import Any

from cudasim import after_import, notes

# Tuning would time kernels that do not run. Command buffers need calls that the simulator lacks.
XLA_FLAGS = "--xla_gpu_autotune_level=0 --xla_gpu_enable_command_buffer="


def prepare() -> None:
    state = os.environ["CUDASIM_STATE"]
    # What is compiled or tuned here is worthless, and must never reach a cache that real jobs read.
    os.environ.update(
        USE_PYTORCH_KERNEL_CACHE="0",
        TORCHINDUCTOR_CACHE_DIR=state + ".inductor",
        TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE="0",
        TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE="0",
        TRITON_CACHE_DIR=state + ".triton",
        CUPY_CACHE_DIR=state + ".cupy",
        JAX_ENABLE_COMPILATION_CACHE="false",
    )
    # JAX would ask the profiler's library for its release, and that needs a real driver.
    os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    os.environ["TRITON_LIBCUDA_PATH"] = os.path.abspath(os.path.join(__file__, "../../../.."))
    # Of two settings of one flag, XLA takes the later.
    if not os.environ.get("XLA_FLAGS", "").endswith(XLA_FLAGS):
        os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {XLA_FLAGS}".lstrip()
    after_import("torch", prepare_pytorch)
    after_import("torch._inductor.config", prepare_inductor)
    after_import("jax._src.hardware_utils", prepare_jax)
    after_import("tensorflow.python.ops.gen_math_ops", prepare_tensorflow)


def prepare_pytorch(torch: Any) -> None:
    # Before PyTorch 2.4, a Python kernel could not hand a call on. Such a job reads zeros.
    if (
        torch.version.cuda
        and torch.__version__ >= (2, 4)
        and os.environ.get("CUDASIM_VALUES") != "0"
    ):
        importlib.import_module("cudasim.operations").register()
        notes.add("python", "torch")
        # Our kernels are Python functions, which torch.compile must not take for the job's.
        after_import("torch._dynamo.trace_rules", lambda rules: rules.add("cudasim"))


def prepare_inductor(config: Any) -> None:
    """It pads a matrix if it times that as faster. On a card it mostly is, and takes more room."""
    # Older releases, such as 2.1, lack this setting, and raise an error if it is set.
    if hasattr(config, "force_shape_pad"):
        config.force_shape_pad = True


def prepare_jax(hardware: Any) -> None:
    """JAX looks for /dev/nvidia0, and without it would quietly run on the CPU."""
    hardware.has_visible_nvidia_gpu = lambda: True
    notes.add("python", "jax")


def prepare_tensorflow(operations: Any) -> None:
    """Zeros would fail every check that something holds for all elements. Keras makes one on the
    shapes of its predictions, and if it fails, joins them one number at a time."""
    reduce_all = operations._all

    def reduce_to_true(*arguments: Any, **options: Any) -> Any:
        result = reduce_all(*arguments, **options)
        if "GPU" not in getattr(result, "backing_device", ""):  # in a graph, it has none
            return result
        notes.add_here("value", "reduce_all")
        tensorflow = importlib.import_module("tensorflow")
        with tensorflow.device("CPU"):
            return tensorflow.fill(result.shape, True)

    operations._all = reduce_to_true
    notes.add("python", "tensorflow")
