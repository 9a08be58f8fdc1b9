"""Prints the seconds that a thousand caught out-of-memory errors take."""

import contextlib
import time

import torch

model = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(100)]).cuda()
start = time.monotonic()
for _ in range(1000):
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 30, device="cuda")
print(time.monotonic() - start)
