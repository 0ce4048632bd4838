"""Trains torchvision's SSDlite for a few steps on the synthetic `shapes` dataset, with SSD's own augmentation.

Boxes move with the pixels, objects that a crop loses are dropped with their labels, and the whole chain is fused.
"""

import argparse
import time

import torch
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

import pixelpipe as pp
from pixelpipe import datasets
from pixelpipe import transforms as T

AUGMENT = T.Compose(
    [
        T.RandomPhotometricDistort(),
        T.RandomZoomOut(fill=(123, 117, 104), side_range=(1, 2)),
        T.RandomIoUCrop(),
        T.RandomHorizontalFlip(),
        T.SanitizeBoundingBoxes(),
        T.ToDtype(torch.float32, scale=True),
    ]
)


def main(steps):
    shapes = datasets.load("shapes", annotations="instances")
    data = shapes.select("image", "boxes", "labels").transform(AUGMENT)
    print(data.explain())

    torch.manual_seed(0)
    classes = len(shapes.categories)  # the first is the background
    model = ssdlite320_mobilenet_v3_large(weights_backbone=None, num_classes=classes)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    loader = pp.Loader(data, batch_size=4, shuffle=True, steps_per_epoch=steps, collate_fn=pp.collate_detection)
    start = time.perf_counter()
    for step, (images, targets) in enumerate(loader, 1):
        loss = sum(model(images, targets).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        objects = sum(len(target["boxes"]) for target in targets)
        print(f"step {step}: {objects} objects, loss {loss.item():.2f}, {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=10, help="default: 10")
    main(parser.parse_args().steps)
