import torch

from blocks import build

model, optimizer = build(4, 512)
for _epoch in range(4):
    outputs = []
    for _ in range(240):
        output = model(torch.empty(4096, 512, device="cuda"))
        optimizer.zero_grad()
        output.square().mean().backward()
        optimizer.step()
        outputs.append(output)
