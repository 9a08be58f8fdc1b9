import os

import torch

from blocks import build, step

rank = int(os.environ["RANK"])
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
model, optimizer = build(4)
samples = []
for _ in range(150):
    step(model, optimizer, 2048)
    if rank == 1:
        samples.append(model(torch.empty(1024, 1024, device="cuda")))
