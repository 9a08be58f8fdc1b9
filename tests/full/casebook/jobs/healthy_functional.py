import torch

weights = [torch.randn(2048, 2048, device="cuda", requires_grad=True) for _ in range(24)]
optimizer = torch.optim.Adam(weights)
for _ in range(8):
    x = torch.randn(8192, 2048, device="cuda")
    for weight in weights:
        x = (x @ weight).relu()
    x.mean().backward()
    optimizer.step()
    optimizer.zero_grad()
