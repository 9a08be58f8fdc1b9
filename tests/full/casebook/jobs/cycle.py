import torch

from blocks import build, step


class Batch:
    def __init__(self):
        self.views = torch.empty(16, 4096, 1024, device="cuda")
        self.count = lambda: len(self.views)


model, optimizer = build()
for _ in range(300):
    batch = Batch()
    step(model, optimizer, 4096)
