"""JAX looks for /dev/nvidia0, and without it quietly runs on the CPU."""

from jax._src import hardware_utils

hardware_utils.has_visible_nvidia_gpu = lambda: True
