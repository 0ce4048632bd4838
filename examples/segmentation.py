"""Trains a small segmentation network from a folder of images and a folder of masks, and prints its mean IoU.

python examples/segmentation.py data/images data/masks --classes 19

With no folders, it first writes some of the synthetic `shapes` dataset in that layout. Masks hold class numbers, and
255 for pixels that do not count. They move with their images, and the whole chain is fused.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from PIL import Image
from torch import nn

import pixelpipe as pp
from pixelpipe import datasets
from pixelpipe import transforms as T

IGNORED = 255
TO_FLOAT = [T.ToDtype(torch.float32, scale=True), T.Normalize([0.5] * 3, [0.25] * 3)]


def write_shapes(root, count=256):
    """Returns the two folders, and the number of classes."""
    shapes = datasets.load("shapes", annotations="instances").select("image", "segmentation")
    images, masks = root / "images", root / "masks"
    images.mkdir()
    masks.mkdir()
    for number, sample in enumerate(shapes.take(count)):
        Image.fromarray(sample["image"].permute(1, 2, 0).numpy()).save(images / f"{number}.jpg", quality=95)
        Image.fromarray(sample["segmentation"].numpy()).save(masks / f"{number}_mask.png")
    return images, masks, len(shapes.categories)


def network(classes):
    layers = []
    for inputs, outputs, stride, dilation in [(3, 16, 2, 1), (16, 32, 1, 2), (32, 32, 1, 4)]:
        layers += [nn.Conv2d(inputs, outputs, 3, stride, dilation, dilation), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.Conv2d(32, classes, 1), nn.Upsample(scale_factor=2, mode="bilinear"))


def mean_iou(model, loader, classes):
    confusion = torch.zeros(classes * classes, dtype=torch.int64)
    with torch.no_grad():
        for images, masks in loader:
            counted = masks != IGNORED
            pairs = masks[counted].long() * classes + model(images).argmax(1)[counted]
            confusion += pairs.bincount(minlength=classes * classes)
    confusion = confusion.reshape(classes, classes)
    return (confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())).nanmean().item()


def main(images, masks, classes, steps, size=64):
    train, val = pp.folder(images, paired={"segmentation": masks}).split([0.9, 0.1])
    augment = T.Compose([T.RandomResizedCrop(size, scale=(0.5, 1.0)), T.RandomHorizontalFlip(), *TO_FLOAT])
    train = train.transform(augment).to_tuple("image", "segmentation")
    val = val.transform(T.Compose([T.Resize((size, size)), *TO_FLOAT])).to_tuple("image", "segmentation")
    print(train.explain())

    torch.manual_seed(0)
    model = network(classes)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    for step, (inputs, targets) in enumerate(pp.Loader(train, 8, shuffle=True, steps_per_epoch=steps), 1):
        loss = nn.functional.cross_entropy(model(inputs), targets.long(), ignore_index=IGNORED)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step}: loss {loss.item():.3f}")
    print(f"mean IoU on {len(val)} held-out images: {mean_iou(model.eval(), pp.Loader(val, 8), classes):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("images", nargs="?", type=Path)
    parser.add_argument("masks", nargs="?", type=Path)
    parser.add_argument("--classes", type=int, help="how many the masks have; `pixelpipe check` lists them")
    parser.add_argument("--steps", type=int, default=100, help="default: 100")
    arguments = parser.parse_args()
    if arguments.images and not (arguments.masks and arguments.classes):
        parser.error("give the folder of masks too, and --classes")
    with tempfile.TemporaryDirectory() as scratch:
        own = arguments.images, arguments.masks, arguments.classes
        main(*(own if arguments.images else write_shapes(Path(scratch))), arguments.steps)
