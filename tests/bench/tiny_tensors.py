"""Prints the nanoseconds that an operation on a tiny tensor takes, at best, 15 Python frames deep."""

import inspect
import sys
import time

import torch

OPERATIONS = 20_000


def loop(tensor):
    if len(inspect.stack(0)) < 15:
        return loop(tensor)
    start = time.process_time_ns()
    for _ in range(OPERATIONS):
        torch.empty_like(tensor)
    return (time.process_time_ns() - start) / OPERATIONS


first = torch.empty(16, device="cuda")
if "history" in sys.argv:
    torch.cuda.memory._record_memory_history(stacks="python")
best = float("inf")
for _ in range(30):
    best = min(best, loop(first))
print(best)
