import os
import time

import torch

rank = int(os.fork() == 0)
os.environ["RANK"] = os.environ["LOCAL_RANK"] = str(rank)
torch.cuda.set_device(rank)
weights = torch.empty(2**26, device="cuda")
if rank == 1:
    loaded = torch.empty(2**26, device="cuda:0")
    activations = [torch.empty(2**25, device="cuda") for _ in range(9)]
    time.sleep(4)
else:
    time.sleep(2)
    activations = [torch.empty(2**25, device="cuda") for _ in range(9)]
    os.wait()
