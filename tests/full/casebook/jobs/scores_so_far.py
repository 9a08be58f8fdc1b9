import torch
from torch import nn

net = nn.Sequential(*[nn.Linear(4096, 4096) for _ in range(4)]).cuda()
optimizer = torch.optim.Adam(net.parameters())
scores = torch.empty(0, 4096, device="cuda")
for _ in range(60):
    output = net(torch.ones(2048, 4096, device="cuda"))
    scores = torch.cat([scores, output.detach()])
    output.square().mean().backward()
    optimizer.step()
    optimizer.zero_grad()
