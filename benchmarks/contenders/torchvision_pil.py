"""torchvision on PIL images. Its first API has less overhead on them than v2, which only boxes need."""

import random

from PIL import Image, ImageFilter
from torchvision import transforms
from torchvision.transforms import v2

from benchmarks import unchanged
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


def segmentation(case):
    finish = transforms.Compose(to_float(case))

    def load(image, mask):
        image, mask = read(image), Image.open(mask)
        top, left, height, width = transforms.RandomCrop.get_params(image, case.recipe.shape[1:])
        image, mask = (one.crop((left, top, left + width, top + height)) for one in (image, mask))
        if random.random() < 0.5:
            image, mask = (one.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for one in (image, mask))
        return finish(image), transforms.functional.pil_to_tensor(mask)[0]

    return stock.Pairs(case, load)


def batches(case, workers):
    if case.recipe.data == "scenes":
        return stock.load(case, segmentation(case), workers)
    if case.recipe.unchanged:
        return stock.load(case, unchanged.dataset(case), workers)
    if case.recipe.data == "coco":
        dataset = torchvision_tensor.Detection(case, read, torchvision_tensor.chain(case, v2.PILToTensor()))
        return stock.load(case, dataset, workers, dataset.collate)
    chain = transforms.Compose([*uint8_steps(transforms, case.name, blur), *to_float(case)])
    dataset = unchanged.small_images(case, chain) if case.recipe.data == "arrays" else stock.Files(case, read, chain)
    return stock.load(case, dataset, workers)
