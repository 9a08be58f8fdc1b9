import copy

import torch

from blocks import build, step

model, optimizer = build(6)
best = []
for epoch in range(30):
    for _ in range(3):
        step(model, optimizer, 1024)
    best.append((epoch, copy.deepcopy(model.state_dict())))
print(torch.cuda.max_memory_allocated())
