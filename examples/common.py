"""The data and the small network that the training examples share."""

import torch
from torch import nn

import pixelpipe as pp
from pixelpipe import datasets
from pixelpipe import transforms as T

SIZE = 32
TO_FLOAT = [T.ToDtype(torch.float32, scale=True), T.Normalize([0.5] * 3, [0.25] * 3)]


def shapes(limit: int | None = None) -> tuple[pp.Pipe, pp.Pipe]:
    """Training and validation pipes of the synthetic `shapes` dataset, each of at most `limit` images."""
    train, test = (datasets.load("shapes", split=split)[:limit] for split in ("train", "test"))
    augment = [T.RandomResizedCrop(SIZE, scale=(0.6, 1.0)), T.RandomHorizontalFlip()]
    return train.transform(T.Compose(augment + TO_FLOAT)), test.transform(
        T.Compose([T.Resize((SIZE, SIZE)), *TO_FLOAT])
    )


def network(classes: int) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in [(3, 16), (16, 32), (32, 64)]:
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.GroupNorm(4, outputs), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(1), nn.Flatten(), nn.Linear(64, classes))
