import cupy as cp

scratch = cp.ones(1200 << 20, "uint8")
del scratch
summary = cp.ones(4 << 20, "uint8")
result = cp.ones(1300 << 20, "uint8")
