import jax
import jax.numpy as jnp

BATCH = 4096


def loss(weights, x):
    for matrix in weights:
        x = jnp.tanh(x @ matrix)
    return x.mean()


@jax.jit
def step(weights, x):
    value, gradients = jax.value_and_grad(loss)(weights, x)
    return [w - 0.1 * g for w, g in zip(weights, gradients)], value


weights = [jnp.ones((2048, 2048)) for _ in range(6)]
for number in range(20):
    weights, value = step(weights, jnp.full((BATCH, 2048), number, "float32"))
print(float(value))
