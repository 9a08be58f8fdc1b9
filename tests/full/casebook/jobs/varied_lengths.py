import random

from blocks import build, step

random.seed(0)
model, optimizer = build(6)
for _ in range(150):
    step(model, optimizer, random.randint(1000, 16000))
