from blocks import build, step

model, optimizer = build()
for _ in range(20):
    step(model, optimizer, 4096)
