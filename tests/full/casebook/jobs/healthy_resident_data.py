import torch
from torch import nn

shards = [torch.randn(32768, 1024, device="cuda") for _ in range(12)]
net = nn.Linear(1024, 10).cuda()
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
for _epoch in range(3):
    for shard in shards:
        optimizer.zero_grad()
        net(shard).logsumexp(1).mean().backward()
        optimizer.step()
