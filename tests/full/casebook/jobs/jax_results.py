import jax
import jax.numpy as jnp

weights = [jnp.ones((2048, 2048)) for _ in range(4)]


@jax.jit
def predict(weights, x):
    for matrix in weights:
        x = jnp.tanh(x @ matrix)
    return x


results = []
for number in range(40):
    scores = predict(weights, jnp.full((16384, 2048), number, "float32"))
    results.append(scores.block_until_ready())
