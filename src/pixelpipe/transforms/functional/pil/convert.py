from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.transforms.functional.inputs import per_channel


def from_array(array: Any) -> Tensor:
    """H×W or H×W×C to C×H×W, as a copy."""
    if array.ndim not in (2, 3):
        raise TransformError(f"an array must be H×W or H×W×C to become an image, but its shape is {array.shape}")
    return torch.from_numpy(np.atleast_3d(array).transpose(2, 0, 1).astype(array.dtype.newbyteorder("="), order="C"))


def to_tensor(image: Image.Image) -> Tensor:
    array = np.asarray(image)
    return from_array(array != 0 if image.mode == "1" else array)  # Pillow's booleans hold 255


def from_tensor(image: Tensor, mode: str | None = None) -> Image.Image:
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


def like(values: Tensor, image: Image.Image) -> Image.Image:
    """`values` in the mode, and with the palette, of `image`."""
    picture = from_tensor(values, None if image.mode.startswith("I") else image.mode)
    if image.palette is not None:
        picture.putpalette(image.palette)
    return picture


def ink(fill: list[float] | None, image: Image.Image) -> Any:
    values = per_channel("fill", fill or [0.0], len(image.getbands()))
    if image.mode == "F":
        return values[0]
    return int(values[0]) if len(values) == 1 else tuple(map(int, values))
