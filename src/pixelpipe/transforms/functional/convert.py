"""Changes of type and scale."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pixelpipe.transforms.aliases import Floats, Picture
from pixelpipe.transforms.functional.inputs import check_image, floats
from pixelpipe.transforms.functional.pil import convert as pil
from pixelpipe.transforms.functional.tensor import convert as tensor


def to_image(inpt: Picture) -> Tensor:
    """Turns a PIL image or an H×W×C array into a C×H×W tensor of the same values. Several crops are stacked."""
    if isinstance(inpt, Tensor):
        return inpt[None] if inpt.dim() == 2 else inpt
    if isinstance(inpt, np.ndarray):
        return pil.from_array(inpt)
    if isinstance(inpt, (tuple, list)):
        return torch.stack([to_image(item) for item in inpt])
    check_image(inpt)
    return pil.to_tensor(inpt)


def pil_to_tensor(pic: Picture) -> Tensor:
    """Turns a PIL image into a C×H×W tensor of the same values."""
    return to_image(pic)


def to_pil_image(pic: Any, mode: str | None = None) -> Image.Image:
    """Turns a C×H×W tensor or an H×W×C array into a PIL image of this `mode`. Floats run from 0 to 1."""
    if isinstance(pic, Image.Image):
        return pic if mode is None else pic.convert(mode)
    image = to_image(pic)
    check_image(image)
    return pil.from_tensor(image, mode)


def to_dtype(inpt: Picture, dtype: torch.dtype = torch.float32, scale: bool = False) -> Tensor:
    """Converts an image to a tensor of `dtype`. With `scale`, white stays white: 255 in uint8 is 1.0 in floats."""
    image = to_image(inpt)
    check_image(image)
    return tensor.to_dtype(image, dtype, scale)


def convert_image_dtype(image: Picture, dtype: torch.dtype = torch.float32) -> Tensor:
    """Converts an image to `dtype`, and scales its values so that white stays white."""
    return to_dtype(image, dtype, True)


def to_tensor(inpt: Picture) -> Tensor:
    """Turns an image of 8 bits or 1 into a float32 tensor from 0 to 1. Any other is treated as by `to_image`."""
    image = to_image(inpt)
    check_image(image)
    return to_dtype(image, torch.float32, True) if tensor.value_bits(image.dtype) in [1, 8] else image


def normalize(inpt: Picture, mean: Floats, std: Floats, inplace: bool = False) -> Tensor:
    """Subtracts `mean` from each channel of a float image, and divides by `std`."""
    check_image(inpt)
    return tensor.normalize(to_image(inpt), floats(mean), floats(std), inplace)


def as_kind(values: Tensor, inpt: Picture) -> Picture:
    """`values` as a PIL image if `inpt` is one."""
    return values if isinstance(inpt, Tensor) else pil.like(values, inpt)
