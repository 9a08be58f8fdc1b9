import torch

cell = torch.nn.Linear(1024, 1024).cuda()
optimizer = torch.optim.Adam(cell.parameters())
for _ in range(5):
    state = torch.zeros(4096, 1024, device="cuda")
    for _time in range(64):
        state = cell(state).tanh()
    optimizer.zero_grad()
    state.sum().backward()
    optimizer.step()
