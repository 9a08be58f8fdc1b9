import torch
from torch import nn


class Recommender(nn.Module):
    def __init__(self):
        super().__init__()
        self.users = nn.Parameter(torch.randn(2_000_000, 128, device="cuda"))
        self.items = nn.Parameter(torch.randn(500_000, 128, device="cuda"))

    def forward(self, rows):
        return (self.users[:rows] * self.items[:rows]).sum(1)


model = Recommender()
optimizer = torch.optim.Adam(model.parameters())
for _ in range(5):
    optimizer.zero_grad()
    model(1024).mean().backward()
    optimizer.step()
