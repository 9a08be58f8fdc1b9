import torch
from torch import nn

net = nn.Sequential(nn.Linear(3072, 4096), nn.ReLU(), nn.Linear(4096, 4096), nn.Linear(4096, 10))
net.to("cuda")
optimizer = torch.optim.SGD(net.parameters(), lr=0.01, momentum=0.9)
for _epoch in range(2):
    for phase in ("train", "val"):
        running = 0.0
        for _ in range(80):
            inputs = torch.zeros(2048, 3072, device="cuda")
            loss = net(inputs).logsumexp(1).mean()
            if phase == "train":
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
            running += loss * len(inputs)
