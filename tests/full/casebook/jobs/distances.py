import torch

points = torch.randn(20000, 16, device="cuda")
nearest = (points[:, None] - points[None]).norm(dim=2).argmin(1)
