import torch

from blocks import build

model = build(12)[0].eval()
labels = []
with torch.no_grad():
    for _ in range(60):
        labels.append(model(torch.empty(16384, 1024, device="cuda")).argmax(1))
print(torch.cat(labels).shape)
