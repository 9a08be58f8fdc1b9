import os
import signal

import jax
import jax.numpy as jnp

advance = jax.jit(lambda field: field + 0.1 * (jnp.roll(field, 1, 0) - field))
field = jnp.zeros((2048, 4096))
frames = []
for _ in range(40):
    field = advance(field)
    frames.append(field)
if isinstance(frames[0], jax.Array):  # as a scheduler would, at its time limit
    os.kill(os.getpid(), signal.SIGKILL)
