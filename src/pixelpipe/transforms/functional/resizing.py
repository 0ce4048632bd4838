"""Resizing."""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from pixelpipe.errors import TransformError
from pixelpipe.transforms import columns as C
from pixelpipe.transforms import layout
from pixelpipe.transforms.functional.dtypes import as_float, rounded_like
from pixelpipe.transforms.functional.geometry import crop
from pixelpipe.transforms.functional.inputs import get_size, ints
from pixelpipe.transforms.interpolation import Mode, mode_name, pil_filter
from pixelpipe.transforms.scripting import Ints, Picture


def check_target(size: list[int] | None, max_size: int | None) -> None:
    if size is None:
        if max_size is None:
            raise ValueError("size and max_size are both None: give at least one")
    elif len(size) not in [1, 2] or min(size) < 1:
        raise ValueError(f"size must be 1 or 2 positive values, but is {size}")
    elif max_size is not None and (len(size) == 2 or max_size <= size[0]):
        raise ValueError(f"max_size={max_size} needs size to be one smaller number, the shorter side, not {size}")


def resize_kernel(image: Picture, height: int, width: int, mode: str, antialias: bool) -> Picture:
    if not isinstance(image, Tensor):
        return image.resize((width, height), pil_filter(mode))
    if mode in ["nearest", "nearest-exact", "pillow-nearest"]:
        return _nearest(_nearest(image, -2, height, mode), -1, width, mode)
    if mode in ["box", "hamming"]:
        raise TransformError(f"{mode} interpolation needs a PIL image: use bilinear or bicubic, or decoder='pil'")
    if not torch.compiler.is_compiling():
        if image.numel() == 0:
            return image.new_empty(list(image.shape[:-2]) + [height, width])  # noqa: RUF005 (for TorchScript)
        elif image.shape[-2] == height and image.shape[-1] == width:
            return image
    height, width = C.to_int(C.maximum(height, 1)), C.to_int(C.maximum(width, 1))  # export cannot tell they are >= 1
    batch = image[None] if image.dim() == 3 else image.flatten(0, -4)
    if image.dtype == torch.uint8 and image.device.type == "cpu":
        batch = interpolate(batch, [height, width], mode=mode, antialias=antialias)
    else:
        batch = rounded_like(interpolate(as_float(batch), [height, width], mode=mode, antialias=antialias), image)
    return batch[0] if image.dim() == 3 else torch.unflatten(batch, 0, image.shape[:-3])


def _nearest(image: Tensor, axis: int, count: int, mode: str) -> Tensor:
    """Nearest neighbours along one axis, for any type. The step is a float32, as in torch's own kernel."""
    side = image.shape[axis]
    if mode == "pillow-nearest":  # Pillow adds up its steps, and at a boundary the rounding of that sum decides
        steps = torch.full([count], side, dtype=torch.float64) / count
        steps[0] /= 2
        return image.index_select(axis, steps.cumsum(0).long().clamp(max=side - 1).to(image.device))
    step = torch.full([1], side, device=image.device).float() / torch.full([1], count, device=image.device)
    places = torch.arange(count, device=image.device).float() + (0.5 if mode == "nearest-exact" else 0.0)
    return image.index_select(axis, (places * step).long().clamp(max=side - 1))


def resize(
    inpt: Picture,
    size: Ints | None,
    interpolation: Mode = "bilinear",
    max_size: int | None = None,
    antialias: bool | None = True,
) -> Picture:
    """Resizes to [height, width], or so that the shorter side is `size` and the longer at most `max_size`."""
    sides = None if size is None else ints(size)
    check_target(sides, max_size)
    rows, columns = get_size(inpt)
    height, width = layout.resized(C.column(rows), C.column(columns), sides, max_size)
    smooth = antialias is not None and antialias
    return resize_kernel(inpt, C.to_int(height), C.to_int(width), mode_name(interpolation), smooth)


def resized_crop(
    inpt: Picture,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Ints,
    interpolation: Mode = "bilinear",
    antialias: bool | None = True,
) -> Picture:
    """Cuts out `height`×`width` pixels from (`top`, `left`), and resizes them to `size`."""
    return resize(crop(inpt, top, left, height, width), size, interpolation, None, antialias)
