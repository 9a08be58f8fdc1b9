import torch

from blocks import build, step

model, optimizer = build()
for _ in range(20):
    step(model, optimizer, 4096)
try:
    step(model, optimizer, 65536)
except torch.OutOfMemoryError:
    step(model, optimizer, 8192)
step(model, optimizer, 4096)
