import torch
from torch import nn


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(2048, 2048) for _ in range(8))
        self.caches = [torch.empty(64, 0, 2048, device="cuda")] * 8

    def forward(self, x):
        for index, layer in enumerate(self.layers):
            self.caches[index] = torch.cat([self.caches[index], layer(x)], 1)
            x = self.caches[index].mean(1, keepdim=True)
        return x


decoder = Decoder().cuda()
token = torch.zeros(64, 1, 2048, device="cuda")
with torch.no_grad():
    for _ in range(200):
        token = decoder(token)
