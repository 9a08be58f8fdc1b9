import torch

from blocks import build, step

torch.cuda.set_per_process_memory_fraction(0.2)
model, optimizer = build()
for _ in range(5):
    step(model, optimizer, 4096)
