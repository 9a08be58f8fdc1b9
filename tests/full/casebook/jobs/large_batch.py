from blocks import build, step

model, optimizer = build(24)
for _ in range(5):
    step(model, optimizer, 16384)
