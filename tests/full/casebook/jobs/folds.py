import torch
from torch import nn


def fit(fold):
    net = nn.Sequential(nn.Linear(4096, 8192), nn.ReLU(), nn.Linear(8192, 4096)).to("cuda")
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    for _ in range(10):
        x = torch.full((256, 4096), float(fold), device="cuda")
        optimizer.zero_grad()
        nn.functional.mse_loss(net(x), x).backward()
        optimizer.step()
    return net


ensemble = []
for fold in range(10):
    ensemble.append(fit(fold))
