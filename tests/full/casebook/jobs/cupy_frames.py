import cupy as cp

field = cp.ones((4096, 4096), "float32")
frames = []
for _ in range(60):
    field = field * 0.5
    frames.append(field)
