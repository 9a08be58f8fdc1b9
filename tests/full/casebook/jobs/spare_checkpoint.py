import io

import torch

from blocks import build, step

model, optimizer = build(8, 2048)
file = io.BytesIO()
torch.save({name: torch.empty(value.shape) for name, value in model.state_dict().items()}, file)
file.seek(0)
checkpoint = torch.load(file, map_location="cuda")
model.load_state_dict(checkpoint)
for _ in range(20):
    step(model, optimizer, 2048, 2048)
