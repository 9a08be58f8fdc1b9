import torch

from blocks import build, step

model, optimizer = build(4)
errors = []
for rows in (65536, 32768, 16384, 8192):
    try:
        step(model, optimizer, rows)
        break
    except torch.OutOfMemoryError as error:
        errors.append(error)
else:
    raise errors[-1]
