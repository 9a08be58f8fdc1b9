import torch
from torch import nn


class Meter:
    __slots__ = ("values",)

    def __init__(self):
        self.values = []

    def update(self, value):
        self.values.append(value)


class Experiment:
    def __init__(self):
        self.net = nn.Sequential(nn.Linear(512, 4096), nn.GELU(), nn.Linear(4096, 512)).cuda()
        self.optimizer = torch.optim.RMSprop(self.net.parameters())
        self.drift = Meter()

    def run(self, steps):
        for _ in range(steps):
            x = torch.randn(2048, 512, device="cuda")
            self.optimizer.zero_grad()
            (self.net(x) - x).abs().mean().backward()
            self.optimizer.step()
            self.drift.update(self.net(x + 1).norm())


Experiment().run(200)
