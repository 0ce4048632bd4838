"""The datasets of torchvision scripts as people have them, which both `DataLoader` and `pp.Loader` are given."""

import torch
from torchvision import datasets, transforms

from benchmarks import data
from benchmarks.recipes import MEAN, STD, uint8_steps


def small_images(case, transform):
    """torchvision's own class, holding the arrays as it would after reading the publisher's files."""
    images, labels = data.arrays(case)
    if case.recipe.shape[0] == 3:
        dataset = datasets.CIFAR10.__new__(datasets.CIFAR10)
        dataset.data, dataset.targets = images.transpose(0, 2, 3, 1), labels.tolist()
    else:
        dataset = datasets.MNIST.__new__(datasets.MNIST)
        dataset.data, dataset.targets = torch.from_numpy(images[:, 0]), torch.from_numpy(labels)
    dataset.transform, dataset.target_transform = transform, None
    return dataset


def _transform(name):
    if name == "script-timm":
        from timm.data import create_transform

        options = {
            "auto_augment": "rand-m9-mstd0.5-inc1",
            "interpolation": "bicubic",
            "re_prob": 0.25,
            "re_mode": "pixel",
        }
        return create_transform(224, is_training=True, **options)
    steps = uint8_steps(transforms, "cifar" if name == "script-cifar" else "train")
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(MEAN, STD)])


def dataset(case, at_least=50_000):
    """A small folder is listed many times over, so that an epoch is long."""
    if case.recipe.data == "arrays":
        return small_images(case, _transform(case.name))
    folder = datasets.ImageFolder(case.folder, _transform(case.name))
    folder.samples *= -(-at_least // len(folder))
    return folder
