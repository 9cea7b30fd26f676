"""Prints MemTracker's peak for ResNet-152 training at batch 32, on fake tensors."""

import torch
import torchvision
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed._tools.mem_tracker import MemTracker

with FakeTensorMode():
    model = torchvision.models.resnet152()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, foreach=True)
    images, labels = torch.randn(32, 3, 224, 224), torch.zeros(32, dtype=torch.int64)
    tracker = MemTracker()
    tracker.track_external(model, optimizer, images, labels)
    with tracker:
        for _ in range(2):  # the momentum exists only from the second iteration on
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images), labels).backward()
            optimizer.step()
            tracker.reset_mod_stats()
print(max(kinds["Total"] for kinds in tracker.get_tracker_snapshot("peak").values()))
