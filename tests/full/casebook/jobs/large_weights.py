import torch
from torch import nn

torch.set_default_device("cuda")
net = nn.Sequential(*[nn.Linear(8192, 8192, dtype=torch.float32) for _ in range(20)])
with torch.no_grad():
    print(net(torch.ones(1, 8192, dtype=net[0].weight.dtype)).shape)
