import torch
from torch import nn


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(1024, 1024)

    def forward(self, inputs):
        state = inputs.new_zeros(inputs.shape[1:])
        for step in inputs:
            state = torch.tanh(self.mix(state + step))
        return state


net = Recurrent().cuda()
for _ in range(3):
    sequence = torch.ones(1, 1, 1, device="cuda").expand(400, 2048, 1024)
    net(sequence).sum().backward()
