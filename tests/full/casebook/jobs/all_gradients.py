import torch
from torch import nn

backbone = nn.Sequential(*[nn.Linear(4096, 4096, device="cuda") for _ in range(36)])
head = nn.Linear(4096, 10, device="cuda")
optimizer = torch.optim.SGD([*backbone.parameters(), *head.parameters()], lr=0.01)
for _ in range(5):
    head(backbone(torch.ones(8, 4096, device="cuda"))).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
