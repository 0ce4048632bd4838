from PIL import Image, ImageOps
from torch import Tensor

from pixelpipe.transforms.functional.pil.convert import ink, like, to_tensor
from pixelpipe.transforms.functional.tensor import geometry as tensor


def crop(image: Image.Image, top: int, left: int, height: int, width: int) -> Image.Image:
    return image.crop((left, top, left + width, top + height))


def flip(image: Image.Image, horizontal: bool) -> Image.Image:
    return ImageOps.mirror(image) if horizontal else ImageOps.flip(image)


def pad(image: Image.Image, margins: list[int], fill: list[float], mode: str) -> Image.Image:
    if mode != "constant":
        return like(tensor.pad(to_tensor(image), margins, fill, mode), image)
    left, top, right, bottom = margins
    return ImageOps.expand(image, (left, top, right, bottom), ink(fill, image))


def erase(image: Image.Image, top: int, left: int, height: int, width: int, value: Tensor) -> Image.Image:
    return like(tensor.erase(to_tensor(image), top, left, height, width, value, True), image)
