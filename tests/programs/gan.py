"""A GAN with two optimizers and a gradient penalty. The generator learns at every third step."""

import torch
from torch import nn

generator = nn.Sequential(
    nn.ConvTranspose2d(100, 512, 8),
    nn.BatchNorm2d(512),
    nn.ReLU(True),
    nn.ConvTranspose2d(512, 3, 4, 4),
    nn.Tanh(),
).cuda()
critic = nn.Sequential(
    nn.Conv2d(3, 64, 4, 2, 1), nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(64 * 16 * 16, 1)
).cuda()
for_generator = torch.optim.Adam(generator.parameters(), 1e-4, betas=(0.5, 0.9))
for_critic = torch.optim.Adam(critic.parameters(), 1e-4, betas=(0.5, 0.9))

for step in range(1, 25):
    real = torch.randn(64, 3, 32, 32).cuda()
    fake = generator(torch.randn(64, 100, 1, 1, device="cuda"))
    between = torch.lerp(real, fake.detach(), torch.rand(64, 1, 1, 1, device="cuda"))
    (slope,) = torch.autograd.grad(
        critic(between.requires_grad_()).sum(), between, create_graph=True
    )
    penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
    loss = critic(fake.detach()).mean() - critic(real).mean() + 10 * penalty
    for_critic.zero_grad()
    loss.backward()
    for_critic.step()
    if step % 3 == 0:
        for_generator.zero_grad()
        (-critic(fake).mean()).backward()
        for_generator.step()
        print(f"step {step}: critic {loss.item():.3f}")
