import torch
from torch import nn


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(5000, 512)
        self.layers = nn.ModuleList(nn.Linear(512, 512) for _ in range(20))

    def forward(self, tokens):
        x = self.embed(tokens)
        for layer in self.layers:
            x = torch.relu(layer(x)) + x
        return x


tagger = Tagger().cuda()
optimizer = torch.optim.SGD(tagger.parameters(), lr=0.1, momentum=0.9)
for length in [200] * 30 + [3000] + [200] * 5:
    tokens = torch.zeros(32, length, dtype=torch.long, device="cuda")
    tagger(tokens).sum().backward()
    optimizer.step()
    optimizer.zero_grad()
