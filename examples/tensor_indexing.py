"""Picks 512 rows of a tensor. Memory use jumps by 4 GB on that one line."""

import torch

features = torch.zeros(120, 1024, 4, 512, device="cuda")
wanted = torch.randint(120, (512,)).cuda()
picked = features[wanted]
print(picked.shape)
