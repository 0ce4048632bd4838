from PIL import Image
from torch import Tensor

from pixelpipe.transforms.functional.pil.convert import ink, like, to_tensor
from pixelpipe.transforms.functional.pil.resizing import pil_filter
from pixelpipe.transforms.functional.tensor import warp as tensor


def warp(
    image: Image.Image, matrix: list[float], height: int, width: int, mode: str, fill: list[float] | None
) -> Image.Image:
    method = Image.Transform.AFFINE if len(matrix) == 6 else Image.Transform.PERSPECTIVE
    return image.transform(
        (width, height), method, matrix, pil_filter(mode.removeprefix("pillow-")), fillcolor=ink(fill, image)
    )


def elastic(image: Image.Image, displacement: Tensor, mode: str, fill: list[float] | None) -> Image.Image:
    return like(tensor.elastic(to_tensor(image), displacement, mode, fill), image)
