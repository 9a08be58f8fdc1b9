"""Prints the nanoseconds that a dispatch of a trivial compiled function takes, at best."""

import time

import jax

CALLS = 2000

advance, value = jax.jit(lambda x: x + 1), jax.numpy.ones(16)
best = float("inf")
for _ in range(20):
    start = time.perf_counter_ns()
    for _ in range(CALLS):
        value = advance(value)
    value.block_until_ready()
    best = min(best, (time.perf_counter_ns() - start) / CALLS)
print(best)
