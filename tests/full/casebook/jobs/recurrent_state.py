import torch
from torch import nn

cell = nn.Linear(4096, 2048).cuda()
optimizer = torch.optim.Adagrad(cell.parameters())
hidden = torch.zeros(2048, 2048, device="cuda")
for _ in range(120):
    chunk = torch.randn(2048, 2048, device="cuda")
    hidden = torch.tanh(cell(torch.cat([chunk, hidden], 1)))
    hidden.sum().backward(retain_graph=True)
