import torch
from torch import nn

raw = torch.randn(400_000, 1024, device="cuda")
mean = raw.mean(0)
net = nn.Sequential(*[nn.Linear(1024, 1024) for _ in range(12)]).cuda()
optimizer = torch.optim.Adam(net.parameters())
for _ in range(20):
    x = torch.randn(16384, 1024, device="cuda") - mean
    loss = net(x).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
