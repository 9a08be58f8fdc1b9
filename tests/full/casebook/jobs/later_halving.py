import torch
from torch import nn

net = nn.Sequential(*[nn.Sequential(nn.Linear(1024, 1024), nn.Tanh()) for _ in range(30)]).cuda()


def try_batch(size):
    if size < 8192:
        raise SystemExit("no batch fits")
    try:
        net(torch.ones(size, 1024, device="cuda")).sum().backward()
    except RuntimeError:
        return try_batch(size // 2)
    return size


print(try_batch(65536))
