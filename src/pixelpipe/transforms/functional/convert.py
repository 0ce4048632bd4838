"""Changes of type and scale."""

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pixelpipe.errors import SampleTypeError, TransformError
from pixelpipe.transforms.functional.dtypes import as_float, channel_values, value_bits, white
from pixelpipe.transforms.functional.inputs import check_image, floats
from pixelpipe.transforms.scripting import Floats, Picture


def to_image(inpt: Picture) -> Tensor:
    """Turns a PIL image or an H×W×C array into a C×H×W tensor of the same values. Several crops are stacked."""
    if isinstance(inpt, Tensor):
        return inpt[None] if inpt.dim() == 2 else inpt
    if isinstance(inpt, np.ndarray):
        if inpt.ndim not in (2, 3):
            raise TransformError(f"an array must be H×W or H×W×C to become an image, but its shape is {inpt.shape}")
        return torch.from_numpy(np.atleast_3d(inpt).transpose(2, 0, 1).astype(inpt.dtype.newbyteorder("="), order="C"))
    if isinstance(inpt, (tuple, list)):
        return torch.stack([to_image(item) for item in inpt])
    check_image(inpt)
    array = np.asarray(inpt)
    return to_image(array != 0 if inpt.mode == "1" else array)  # Pillow's booleans hold 255


def pil_to_tensor(pic: Picture) -> Tensor:
    """Turns a PIL image into a C×H×W tensor of the same values."""
    return to_image(pic)


def to_pil_image(pic: Picture, mode: str | None = None) -> Image.Image:
    """Turns a C×H×W tensor or an H×W×C array into a PIL image of this `mode`. Floats run from 0 to 1."""
    if isinstance(pic, Image.Image):
        return pic if mode is None else pic.convert(mode)
    image = to_image(pic)
    check_image(image)
    if image.dim() != 3 or image.shape[0] > 4:
        raise TransformError(
            f"a PIL image needs one C×H×W tensor of 1 to 4 channels, but its shape is {list(image.shape)}"
        )
    image = image.detach().cpu()
    if image.is_floating_point():
        image = image.float() if mode == "F" else (image.float().clamp(0, 1) * 255).to(torch.uint8)
    picture = Image.fromarray(image.permute(1, 2, 0).squeeze(2).numpy())
    if mode is None or mode == picture.mode:
        return picture
    if image.dtype != torch.uint8 or Image.getmodebands(mode) != image.shape[0] or mode in ("1", "I", "F", "I;16"):
        raise TransformError(f"mode {mode!r} does not fit {image.shape[0]} channels of {image.dtype}: leave it out")
    return Image.frombytes(mode, picture.size, picture.tobytes())


def to_dtype(inpt: Picture, dtype: torch.dtype = torch.float32, scale: bool = False) -> Tensor:
    """Converts an image to a tensor of `dtype`. With `scale`, white stays white: 255 in uint8 is 1.0 in floats."""
    image = to_image(inpt)
    check_image(image)
    source, target = value_bits(image.dtype), value_bits(dtype)
    if not scale or source == target:
        return image.to(dtype)
    if target == 0:
        values = image.double() if dtype == torch.float64 else image.float()
        return (values * (1 / white(image.dtype))).to(dtype)
    if source == 0:
        if target > (53 if image.dtype == torch.float64 else 24):
            raise SampleTypeError(
                f"these floats are too coarse to scale to {target} bits: convert to a narrower integer"
            )
        # Just short of 2^bits, so that every level covers an equal range and 1.0 does not overflow.
        return ((image.double() if target > 8 else as_float(image)) * (white(dtype) + 0.999)).to(dtype)
    wide = image.long()
    return (wide >> (source - target) if source > target else wide << (target - source)).to(dtype)


def convert_image_dtype(image: Picture, dtype: torch.dtype = torch.float32) -> Tensor:
    """Converts an image to `dtype`, and scales its values so that white stays white."""
    return to_dtype(image, dtype, True)


def to_tensor(inpt: Picture) -> Tensor:
    """Turns an image of 8 bits or 1 into a float32 tensor from 0 to 1. Any other is treated as by `to_image`."""
    image = to_image(inpt)
    check_image(image)
    return to_dtype(image, torch.float32, True) if value_bits(image.dtype) in [1, 8] else image


def normalize(inpt: Picture, mean: Floats, std: Floats, inplace: bool = False) -> Tensor:
    """Subtracts `mean` from each channel of a float image, and divides by `std`."""
    check_image(inpt)
    image = to_image(inpt)
    if not image.is_floating_point():
        raise SampleTypeError(
            "Normalize needs a float image, but got integers such as uint8: "
            "put T.ToDtype(torch.float32, scale=True) before it"
        )
    if 0.0 in floats(std):
        raise ValueError(f"std is {floats(std)}, but dividing by zero is not possible")
    shift, spread = channel_values("mean", floats(mean), image), channel_values("std", floats(std), image)
    return (image.sub_(shift) if inplace else image - shift).div_(spread)


def same_form_as(values: Tensor, inpt: Picture) -> Picture:
    """Returns `values` as they are if `inpt` is a tensor, and else as a PIL image with its mode and palette."""
    if isinstance(inpt, Tensor):
        return values
    picture = to_pil_image(values, None if inpt.mode.startswith("I") else inpt.mode)
    if inpt.palette is not None:
        picture.putpalette(inpt.palette)
    return picture
