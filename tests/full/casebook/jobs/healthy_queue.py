import collections

import torch

encoder = torch.nn.Linear(1024, 4096).cuda()
optimizer = torch.optim.Adam(encoder.parameters())
negatives = collections.deque(maxlen=48)
for _ in range(200):
    keys = encoder(torch.randn(1024, 1024, device="cuda"))
    optimizer.zero_grad()
    keys.sum().backward()
    optimizer.step()
    negatives.append(keys.detach())
