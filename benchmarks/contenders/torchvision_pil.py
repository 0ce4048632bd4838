"""torchvision on PIL images. Its first API has less overhead on them than v2, which only boxes need."""

import random

import numpy as np
import torch
from PIL import Image, ImageFilter
from torchvision import datasets, transforms
from torchvision.transforms import v2

from benchmarks import data
from benchmarks.contenders import stock, torchvision_tensor
from benchmarks.recipes import float_steps, uint8_steps

settings = stock.settings


def read(path):
    image = Image.open(path)
    image.load()
    return image if image.mode == "RGB" else image.convert("RGB")


def blur(image):
    """Pillow's approximation, which self-supervised code uses because torchvision's blur is far slower."""
    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2.0)))


def to_float(case):
    return [transforms.ToTensor(), *float_steps(transforms, case.name, inplace=True)]


def small_images(case, transform):
    """torchvision's own class, holding the arrays as it would after reading the publisher's files."""
    images, labels = data.arrays(case)
    if case.name == "cifar":
        dataset = datasets.CIFAR10.__new__(datasets.CIFAR10)
        dataset.data, dataset.targets = np.transpose(images, (0, 2, 3, 1)), labels.tolist()
    else:
        dataset = datasets.MNIST.__new__(datasets.MNIST)
        dataset.data, dataset.targets = torch.from_numpy(images[:, 0]), torch.from_numpy(labels)
    dataset.transform, dataset.target_transform = transform, None
    return dataset


def batches(case, workers):
    if case.recipe.data == "coco":
        dataset = torchvision_tensor.Detection(case, read, torchvision_tensor.chain(case, v2.PILToTensor()))
        return stock.load(case, dataset, workers, dataset.collate)
    chain = transforms.Compose([*uint8_steps(transforms, case.name, blur), *to_float(case)])
    dataset = small_images(case, chain) if case.recipe.data == "arrays" else stock.Files(case, read, chain)
    return stock.load(case, dataset, workers)
