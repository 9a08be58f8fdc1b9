import torch
from torch import nn

head = nn.Sequential(nn.Linear(256, 256), nn.Linear(256, 32000)).cuda()
optimizer = torch.optim.Adam(head.parameters())
for _ in range(4):
    features = torch.randn(6144, 256, device="cuda")
    labels = torch.zeros(6144, dtype=torch.long, device="cuda")
    nn.functional.cross_entropy(head(features), labels).backward()
    optimizer.step()
    optimizer.zero_grad()
