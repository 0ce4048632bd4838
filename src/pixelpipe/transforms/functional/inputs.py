"""Checks of the functions' images and arguments, and the sizes of an image."""

from typing import Any

import torch
from PIL import Image
from torch import Tensor

from pixelpipe.errors import SampleTypeError, TransformError
from pixelpipe.transforms.scripting import Floats, Ints, Picture, is_scripting


def check_image(inpt: Picture) -> None:
    if isinstance(inpt, Tensor):
        shape = list(inpt.shape)
        if len(shape) < 3:
            fix = "put T.DecodeImage() first" if len(shape) == 1 else "add a channel with image[None]"
            raise TransformError(f"an image must be C×H×W, but its shape is {shape}: {fix}")
        if shape[-3] > 4 and _is_channel_count(shape[-1]):
            raise TransformError(
                f"an image must be C×H×W, but its shape is {shape}, which looks like H×W×C: use image.permute(2, 0, 1)"
            )
    elif not isinstance(inpt, Image.Image):
        raise SampleTypeError(
            f"an image must be a tensor or a PIL image, but is a {type(inpt).__name__}: "
            "T.ToImage() converts an array, and .decode() or T.DecodeImage() a file's bytes"
        )


def _is_channel_count(side: int) -> bool:
    if torch.compiler.is_compiling():  # a symbolic width cannot be asked
        return False
    return side in [1, 3, 4]


def get_dimensions(inpt: Picture) -> list[int]:
    """Returns [channels, height, width]."""
    check_image(inpt)
    if isinstance(inpt, Tensor):
        return list(inpt.shape[-3:])
    return [len(inpt.getbands()), inpt.height, inpt.width]


def get_size(inpt: Picture) -> list[int]:
    """Returns [height, width]."""
    return get_dimensions(inpt)[1:]


def get_image_size(inpt: Picture) -> list[int]:
    """Returns [width, height]."""
    height, width = get_size(inpt)
    return [width, height]


def get_num_channels(inpt: Picture) -> int:
    """Returns the number of channels."""
    return get_dimensions(inpt)[0]


def ints(value: Ints) -> list[int]:
    if is_scripting():
        return value  # type: ignore[return-value]
    return [value] if isinstance(value, int) else list(value)


def floats(value: Floats) -> list[float]:
    if is_scripting():
        return value  # type: ignore[return-value]
    return [float(value)] if isinstance(value, (int, float)) else [float(item) for item in value]


def optional_floats(value: Floats | None) -> list[float] | None:
    return None if value is None else floats(value)


def pair(name: str, value: Ints) -> list[int]:
    sides = ints(value)
    if len(sides) not in [1, 2]:
        raise ValueError(f"{name} must have 1 or 2 values, but is {sides}")
    return [sides[0], sides[-1]]


def per_channel(name: str, values: list[float], channels: int) -> list[float]:
    if len(values) != 1 and len(values) != channels:
        raise TransformError(
            f"{name} has {len(values)} values, but the image has {channels} channels: give one, or one for each"
        )
    return values * channels if len(values) == 1 else values


def pil_fill(fill: list[float] | None, image: Image.Image) -> Any:
    """`fill` as a colour for this image: an int, a tuple, or the float that Pillow takes but its types leave out."""
    values = per_channel("fill", fill or [0.0], len(image.getbands()))
    if image.mode == "F":
        return values[0]
    return int(values[0]) if len(values) == 1 else tuple(map(int, values))


def check_color(inpt: Picture) -> None:
    channels = get_num_channels(inpt)
    if isinstance(inpt, Tensor) and channels != 1 and channels != 3:
        raise SampleTypeError(f"colour operations need 1 or 3 channels, but the image has {channels}: use color='RGB'")


def check_factor(name: str, factor: float) -> float:
    if factor < 0:
        raise ValueError(f"{name} must be at least 0, but is {factor}")
    return float(factor)
