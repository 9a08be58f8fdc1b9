import time

import torch


class Cached(torch.utils.data.Dataset):
    def __init__(self):
        self.cache = {}

    def __len__(self):
        return 48

    def __getitem__(self, index):
        time.sleep(0.3)
        return self.cache.setdefault(index, torch.ones(12 << 20))[:8].clone()


for batch in torch.utils.data.DataLoader(Cached(), num_workers=4):
    batch.cuda()
time.sleep(1)
