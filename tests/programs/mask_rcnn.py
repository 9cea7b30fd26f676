"""Trains torchvision's Mask R-CNN, and then detects with it."""

import math
import sys

import torch
from torchvision.models.detection import maskrcnn_resnet50_fpn

model = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None, num_classes=3).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.005, momentum=0.9)


def example():
    boxes = torch.tensor([[20.0, 30.0, 200.0, 220.0], [250.0, 100.0, 500.0, 400.0]])
    masks = torch.zeros(2, 480, 640, dtype=torch.uint8)
    for mask, (left, top, right, bottom) in zip(masks, boxes.long().tolist()):
        mask[top:bottom, left:right] = 1
    target = {"boxes": boxes, "labels": torch.tensor([1, 2]), "masks": masks}
    return torch.rand(3, 480, 640).cuda(), {key: value.cuda() for key, value in target.items()}


for _ in range(2):
    images, targets = zip(example(), example())
    loss = sum(model(list(images), list(targets)).values())
    if not math.isfinite(loss.item()):
        sys.exit("the loss is not finite")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

model.eval()
with torch.no_grad():
    (found,) = model([images[0]])
print("detected", len(found["boxes"]))
