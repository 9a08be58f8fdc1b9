import torch
from torch import nn

layers = [nn.Sequential(nn.Linear(2048, 2048), nn.ReLU()) for _ in range(6)]
model = nn.Sequential(*layers).cuda()
optimizer = torch.optim.Adam(model.parameters())
batch = torch.randn(4096, 2048, device="cuda")
for _ in range(20):
    optimizer.zero_grad()
    model(batch).mean().backward()
    optimizer.step()
history = []
for _ in range(100):
    history.append(model(batch))
