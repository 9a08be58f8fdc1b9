import torch
from torch import nn

model = nn.Embedding(1000, 64).cuda()
labels = torch.zeros(64, 512, dtype=torch.long, device="cuda")
hidden = model(labels)
target = torch.zeros(64, 512, 50257, device="cuda")
print(hidden.shape, target.shape)
