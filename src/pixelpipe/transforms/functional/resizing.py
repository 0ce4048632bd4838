"""Resizing."""

from torch import Tensor

from pixelpipe.transforms import columns as C
from pixelpipe.transforms import layout
from pixelpipe.transforms.aliases import Ints, Picture
from pixelpipe.transforms.functional.geometry import crop
from pixelpipe.transforms.functional.inputs import check_image, get_size, ints
from pixelpipe.transforms.functional.pil import resizing as pil
from pixelpipe.transforms.functional.tensor import resizing as tensor
from pixelpipe.transforms.interpolation import Mode, mode_name


def check_target(size: list[int] | None, max_size: int | None) -> None:
    if size is None:
        if max_size is None:
            raise ValueError("size and max_size are both None: give at least one")
    elif len(size) not in [1, 2] or min(size) < 1:
        raise ValueError(f"size must be 1 or 2 positive values, but is {size}")
    elif max_size is not None and (len(size) == 2 or max_size <= size[0]):
        raise ValueError(f"max_size={max_size} needs size to be one smaller number, the shorter side, not {size}")


def resize_to(inpt: Picture, height: int, width: int, mode: str, antialias: bool) -> Picture:
    check_image(inpt)
    if isinstance(inpt, Tensor):
        return tensor.resize(inpt, height, width, mode, antialias)
    return pil.resize(inpt, height, width, mode)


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
    return resize_to(inpt, C.whole(height), C.whole(width), mode_name(interpolation), smooth)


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
