import torch
from torch import nn


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(256, 768)

    def forward(self, x):
        q, k, v = self.qkv(x).chunk(3, -1)
        return x + (q @ k.transpose(1, 2)).softmax(-1) @ v


stack = nn.Sequential(*[Attention() for _ in range(12)]).cuda()
optimizer = torch.optim.AdamW(stack.parameters())
for _ in range(3):
    x = torch.randn(8, 4096, 256, device="cuda")
    stack(x).mean().backward()
    optimizer.step()
