"""Pillow, asked for the smallest draft that each crop allows, and resizing only the crop."""

import functools
import math

from PIL import Image
from torchvision import transforms

from benchmarks.contenders import stock
from benchmarks.contenders.torchvision_pil import to_float

settings = stock.settings


def centre(image):
    side = min(image.size) * 224 / 256
    return (image.height - side) / 2, (image.width - side) / 2, side, side


def anywhere(image):
    return transforms.RandomResizedCrop.get_params(image, (0.08, 1.0), (3 / 4, 4 / 3))


def read(path, place):
    image = Image.open(path)
    top, left, height, width = place(image)
    full = image.width
    _, extent = image.draft("RGB", (math.ceil(full * 224 / width), math.ceil(image.height * 224 / height)))
    box = [edge * extent[2] / full for edge in (left, top, left + width, top + height)]
    return image.resize((224, 224), Image.Resampling.BILINEAR, box)


def batches(case, workers):
    training = case.name == "photos-train"
    cropped = functools.partial(read, place=anywhere if training else centre)
    chain = transforms.Compose([*[transforms.RandomHorizontalFlip()] * training, *to_float(case)])
    return stock.load(case, stock.Files(case, cropped, chain), workers)
