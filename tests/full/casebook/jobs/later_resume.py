import io

import torch
from torch import nn


def make():
    net = nn.Sequential(*[nn.Linear(4096, 4096) for _ in range(8)])
    return net, torch.optim.Adam(net.parameters(), fused=False, foreach=False)


def load(file):
    return torch.load(file, map_location=torch.device("cuda:0"))


saved = io.BytesIO()
torch.save({"ema": [torch.empty(4096, 4096) for _ in range(20)]}, saved)
saved.seek(0)
net, optimizer = make()
net.cuda()
state = load(saved)
for _ in range(5):
    net(torch.ones(2048, 4096, device="cuda")).mean().backward()
    optimizer.step()
    optimizer.zero_grad()
