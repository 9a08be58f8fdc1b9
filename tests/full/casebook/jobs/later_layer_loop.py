import torch
from torch import nn

layers = nn.ModuleList(nn.Linear(2048, 2048) for _ in range(40)).cuda()
optimizer = torch.optim.SGD(layers.parameters(), lr=0.1)


def network(x):
    for layer in layers:
        x = x + torch.sigmoid(layer(x))
    return x


for _ in range(3):
    network(torch.ones(12288, 2048, device="cuda")).sum().backward()
    optimizer.step()
