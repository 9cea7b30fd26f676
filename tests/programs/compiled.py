"""Trains an MLP under torch.compile, with a break in its graph."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)).cuda()
optimizer = torch.optim.AdamW(model.parameters())


@torch.compile
def loss_of(inputs, lengths):
    longest = max(lengths.tolist())
    return model(inputs[:, :longest]).square().mean()


for step in range(6):
    lengths = torch.tensor([100, 128], device="cuda")
    loss = loss_of(torch.randn(2, 256, 512, device="cuda"), lengths)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(step, loss.item())
