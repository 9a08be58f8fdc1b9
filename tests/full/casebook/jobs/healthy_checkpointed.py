import torch
from torch.utils.checkpoint import checkpoint

from blocks import build

model, optimizer = build(16)
for _ in range(6):
    x = torch.randn(16384, 1024, device="cuda")
    for block in model:
        x = checkpoint(block, x, use_reentrant=False)
    optimizer.zero_grad()
    x.mean().backward()
    optimizer.step()
