"""What real JAX needs to run on the simulator. It compiles its kernels with the real ptxas."""

from pathlib import Path

from outside import installed

JAX_STAND_INS = ["libcudart.so.12", "jax/libcublas.so", "jax/libcublasLt.so", "jax/libcudnn.so"]


def jax_variables(python_path=""):
    return {
        "PYTHONPATH": f"{Path(__file__).with_name('jax_site')}:{python_path}",
        "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
        "JAX_PLATFORMS": "cuda",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "XLA_FLAGS": f"--xla_gpu_cuda_data_dir={installed('jax')} --xla_gpu_autotune_level=0 "
        "--xla_gpu_enable_command_buffer=",
    }
