import torch

from blocks import build, step

model, optimizer = build(10)


def evaluate(rows):
    return model(torch.empty(rows, 1024, device="cuda")).argmax(1)


for _ in range(15):
    step(model, optimizer, 2048)
print(evaluate(16384).shape)
