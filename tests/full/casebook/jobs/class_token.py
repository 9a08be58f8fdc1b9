import torch
from torch import nn

encoder = nn.Sequential(nn.Embedding(30000, 768), nn.Linear(768, 768), nn.Tanh()).cuda()


@torch.no_grad()
def embed(tokens):
    return encoder(tokens)[:, 0]


index = {}
for document in range(400):
    tokens = torch.zeros(64, 512, dtype=torch.long).cuda()
    index[document] = embed(tokens)
