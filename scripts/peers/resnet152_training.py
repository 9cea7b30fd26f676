"""The training that mem_tracker.py measures, as one would write it for a GPU."""

import sys

import torch
import torchvision

batch = int(sys.argv[1])
model = torchvision.models.resnet152().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
for _ in range(1000):
    images, labels = torch.randn(batch, 3, 224, 224), torch.zeros(batch, dtype=torch.int64)
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(images.cuda()), labels.cuda()).backward()
    optimizer.step()
