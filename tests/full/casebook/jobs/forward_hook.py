from blocks import build, step

model, optimizer = build()
outputs = []
model[3].up.register_forward_hook(lambda module, inputs, output: outputs.append(output.detach()))
for _ in range(200):
    step(model, optimizer, 4096)
