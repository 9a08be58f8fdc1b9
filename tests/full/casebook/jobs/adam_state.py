import torch
from torch import nn

net = nn.Sequential(*[nn.Linear(4096, 4096, device="cuda") for _ in range(20)])
optimizer = torch.optim.Adam(net.parameters())
for _ in range(5):
    optimizer.zero_grad()
    net(torch.ones(1, 4096, device="cuda")).sum().backward()
    optimizer.step()
