"""Cutting, flipping, padding and erasing: whatever moves pixels without resampling them."""

from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.transforms import columns as C
from pixelpipe.transforms import layout
from pixelpipe.transforms.aliases import FivePictures, Floats, Ints, Picture, TenPictures
from pixelpipe.transforms.functional.inputs import check_image, floats, get_size, ints, pair
from pixelpipe.transforms.functional.pil import geometry as pil
from pixelpipe.transforms.functional.tensor import geometry as tensor


def horizontal_flip(inpt: Picture) -> Picture:
    """Mirrors an image left to right."""
    check_image(inpt)
    return inpt.flip(-1) if isinstance(inpt, Tensor) else pil.flip(inpt, True)


def vertical_flip(inpt: Picture) -> Picture:
    """Mirrors an image top to bottom."""
    check_image(inpt)
    return inpt.flip(-2) if isinstance(inpt, Tensor) else pil.flip(inpt, False)


def crop(inpt: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """Cuts out `height`×`width` pixels from (`top`, `left`). Zeros fill whatever lies outside the image."""
    check_image(inpt)
    if isinstance(inpt, Tensor):
        return tensor.crop(inpt, top, left, height, width)
    return pil.crop(inpt, top, left, height, width)


def center_crop(inpt: Picture, output_size: Ints) -> Picture:
    """Cuts `output_size` (height, width) out of the middle. A smaller image is padded with zeros."""
    height, width = pair("output_size", output_size)
    rows, columns = get_size(inpt)
    top, left = layout.centered(C.column(rows), height), layout.centered(C.column(columns), width)
    return crop(inpt, C.whole(top), C.whole(left), height, width)


def five_crop(inpt: Picture, size: Ints) -> FivePictures:
    """Cuts five crops of `size`: top left, top right, bottom left, bottom right and centre."""
    height, width = pair("size", size)
    rows, columns = get_size(inpt)
    if height > rows or width > columns:
        raise TransformError(f"crops of {height}×{width} do not fit an image of {rows}×{columns}: resize it first")
    a, b, c, d = [crop(inpt, i // 2 * (rows - height), i % 2 * (columns - width), height, width) for i in range(4)]
    return a, b, c, d, center_crop(inpt, size)


def ten_crop(inpt: Picture, size: Ints, vertical_flip: bool = False) -> TenPictures:
    """Cuts the five crops of `size` from the image, and then from its mirror image."""
    return five_crop(inpt, size) + five_crop(_flip(inpt, vertical_flip), size)


def _flip(inpt: Picture, vertical: bool) -> Picture:
    return vertical_flip(inpt) if vertical else horizontal_flip(inpt)


def margins(padding: Ints) -> list[int]:
    """Left, top, right and bottom, from 1, 2 or 4 values."""
    sides = ints(padding)
    if len(sides) not in [1, 2, 4]:
        raise ValueError(f"padding must have 1, 2 or 4 values, but is {sides}")
    return sides * (4 // len(sides))


def check_padding_mode(mode: str) -> str:
    if mode not in ["constant", "edge", "reflect", "symmetric"]:
        raise ValueError(f"padding_mode is {mode}, but must be constant, edge, reflect or symmetric")
    return mode


def pad(inpt: Picture, padding: Ints, fill: Floats | None = None, padding_mode: str = "constant") -> Picture:
    """Adds `padding` (1, 2 or 4 margins) around an image, filled as `padding_mode` says. A negative margin crops."""
    check_padding_mode(padding_mode)
    height, width = get_size(inpt)
    sides = margins(padding)
    if min(sides) < 0:
        left, top, right, bottom = [max(-side, 0) for side in sides]
        inpt = crop(inpt, top, left, height - top - bottom, width - left - right)
        sides = [max(side, 0) for side in sides]
    ink = [0.0] if fill is None else floats(fill)
    if isinstance(inpt, Tensor):
        return tensor.pad(inpt, sides, ink, padding_mode)
    return pil.pad(inpt, sides, ink, padding_mode)


def erase(inpt: Picture, i: int, j: int, h: int, w: int, v: Tensor, inplace: bool = False) -> Picture:
    """Sets the h×w pixels from row `i` and column `j` to `v`."""
    check_image(inpt)
    return tensor.erase(inpt, i, j, h, w, v, inplace) if isinstance(inpt, Tensor) else pil.erase(inpt, i, j, h, w, v)
