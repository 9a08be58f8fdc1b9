import jax
import jax.numpy as jnp

weights = [jnp.ones((2048, 2048)) for _ in range(4)]


@jax.jit
def predict(weights, x):
    for matrix in weights:
        x = jnp.tanh(x @ matrix)
    return x


results = []
for number in range(80):
    batch = jnp.full((8192, 2048), number, "float32")
    scores = predict(weights, batch)
    results.append(scores.block_until_ready())
