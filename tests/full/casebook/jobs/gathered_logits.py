import torch

from blocks import step

model = torch.nn.Linear(256, 8192, device="cuda")
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(300):
    step(model, optimizer, 512, 256)
kept = torch.empty(0, 8192, device="cuda")
with torch.no_grad():
    for _ in range(200):
        logits = model(torch.empty(512, 256, device="cuda"))
        kept = torch.cat([kept, logits])
