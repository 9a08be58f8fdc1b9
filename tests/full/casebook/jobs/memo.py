import functools

import torch


@functools.cache
def mask_for(length):
    return torch.ones(length, length, device="cuda").tril_()


projection = torch.nn.Linear(256, 256).cuda()
with torch.inference_mode():
    for length in range(3000, 3200):
        x = projection(torch.empty(length, 256, device="cuda"))
        y = mask_for(length) @ x
