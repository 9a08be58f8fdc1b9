import torch
from torch import nn


def mlp(*widths):
    pairs = zip(widths, widths[1:])
    return nn.Sequential(*[part for a, b in pairs for part in (nn.Linear(a, b), nn.LeakyReLU())])


generator, critic = mlp(128, 2048, 4096).cuda(), mlp(4096, 2048, 1).cuda()
g_optimizer = torch.optim.Adam(generator.parameters())
c_optimizer = torch.optim.Adam(critic.parameters())
log = {"fakes": [], "steps": 0}
for _ in range(300):
    real = torch.rand(1024, 4096, device="cuda")
    fake = generator(torch.randn(1024, 128, device="cuda"))
    c_optimizer.zero_grad()
    (critic(fake.detach()).mean() - critic(real).mean()).backward()
    c_optimizer.step()
    g_optimizer.zero_grad()
    (-critic(fake).mean()).backward()
    g_optimizer.step()
    log["fakes"].append(fake)
