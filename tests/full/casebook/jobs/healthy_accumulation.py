import torch
from torch import nn

net = nn.Sequential(*[nn.Linear(2048, 2048) for _ in range(10)]).cuda()
optimizer = torch.optim.AdamW(net.parameters(), fused=True)
for index in range(40):
    with torch.autocast("cuda", torch.bfloat16):
        loss = net(torch.randn(8192, 2048, device="cuda")).float().mean()
    loss.backward()
    if index % 8 == 7:
        optimizer.step()
        optimizer.zero_grad()
