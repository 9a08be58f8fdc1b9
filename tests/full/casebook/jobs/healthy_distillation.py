import copy

import torch

from blocks import build

teacher = build(24)[0].requires_grad_(False)
student, optimizer = build(3)
average = copy.deepcopy(student)
for _ in range(15):
    x = torch.randn(1024, 1024, device="cuda")
    optimizer.zero_grad()
    (student(x) - teacher(x)).square().mean().backward()
    optimizer.step()
    for slow, fast in zip(average.parameters(), student.parameters()):
        slow.data = 0.99 * slow.data + 0.01 * fast.data
