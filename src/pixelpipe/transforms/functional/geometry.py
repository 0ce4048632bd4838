"""Cutting, flipping, padding and erasing: whatever moves pixels without resampling them."""

import torch
from PIL import ImageOps
from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.transforms import columns as C
from pixelpipe.transforms import layout
from pixelpipe.transforms.functional.convert import same_form_as, to_image
from pixelpipe.transforms.functional.dtypes import as_signed, channel_values, chosen, same_bits_as
from pixelpipe.transforms.functional.inputs import check_image, get_size, ints, optional_floats, pair, pil_fill
from pixelpipe.transforms.scripting import FivePictures, Floats, Ints, Picture, TenPictures


def horizontal_flip(inpt: Picture) -> Picture:
    """Mirrors an image left to right."""
    check_image(inpt)
    return flip_kernel(inpt, True)


def vertical_flip(inpt: Picture) -> Picture:
    """Mirrors an image top to bottom."""
    check_image(inpt)
    return flip_kernel(inpt, False)


def flip_kernel(image: Picture, horizontal: bool) -> Picture:
    if not isinstance(image, Tensor):
        return ImageOps.mirror(image) if horizontal else ImageOps.flip(image)
    return same_bits_as(as_signed(image).flip(-1 if horizontal else -2), image.dtype)


def crop(inpt: Picture, top: int, left: int, height: int, width: int) -> Picture:
    """Cuts out `height`×`width` pixels from (`top`, `left`). Zeros fill whatever lies outside the image."""
    check_image(inpt)
    return crop_kernel(inpt, top, left, height, width)


def crop_kernel(image: Picture, top: int, left: int, height: int, width: int) -> Picture:
    if not isinstance(image, Tensor):
        return image.crop((left, top, left + width, top + height))
    if torch.compiler.is_compiling():
        # Indices work for any size, where a slice would tie the graph to one side of each comparison.
        return _take(_take(image, -2, top, height), -1, left, width)
    rows, columns = image.shape[-2], image.shape[-1]
    inside = image[..., max(top, 0) : max(top + height, 0), max(left, 0) : max(left + width, 0)]
    if top >= 0 and left >= 0 and top + height <= rows and left + width <= columns:
        return inside
    above, before = min(max(-top, 0), height), min(max(-left, 0), width)
    margins = [before, width - before - inside.shape[-1], above, height - above - inside.shape[-2]]
    return torch.constant_pad_nd(inside, margins, 0)


def _take(image: Tensor, axis: int, start: int, count: int) -> Tensor:
    wanted = torch.arange(count, device=image.device) + start
    found = wanted.clamp(0, image.shape[axis] - 1)
    inside = wanted == found
    return image.index_select(axis, found) * (inside if axis == -1 else inside[:, None])


def center_crop(inpt: Picture, output_size: Ints) -> Picture:
    """Cuts `output_size` (height, width) out of the middle. A smaller image is padded with zeros."""
    height, width = pair("output_size", output_size)
    rows, columns = get_size(inpt)
    top, left = layout.centered(C.column(rows), height), layout.centered(C.column(columns), width)
    return crop(inpt, C.to_int(top), C.to_int(left), height, width)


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
    return five_crop(inpt, size) + five_crop(flip_kernel(inpt, not vertical_flip), size)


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
    return pad_kernel(inpt, sides, optional_floats(fill), padding_mode)


def pad_kernel(image: Picture, sides: list[int], fill: list[float] | None, mode: str) -> Picture:
    """`sides` are left, top, right and bottom, and none is negative."""
    if mode != "constant":
        return same_form_as(extend(to_image(image), sides, mode), image)
    left, top, right, bottom = sides
    if not isinstance(image, Tensor):
        return ImageOps.expand(image, (left, top, right, bottom), pil_fill(fill, image))
    values = [0.0] if fill is None else fill
    if len(values) == 1:
        return torch.constant_pad_nd(image, [left, right, top, bottom], values[0])
    inside = torch.ones(image.shape[-2:], dtype=torch.bool, device=image.device)
    inside = torch.constant_pad_nd(inside, [left, right, top, bottom], 0)
    padded = torch.constant_pad_nd(image, [left, right, top, bottom], 0)
    return chosen(inside, padded, channel_values("fill", values, image))


def extend(image: Tensor, sides: list[int], mode: str) -> Tensor:
    """Pads with the image's own pixels."""
    return _extend_axis(_extend_axis(image, -2, sides[1], sides[3], mode), -1, sides[0], sides[2], mode)


def _extend_axis(image: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    side = image.shape[axis]
    index = torch.arange(side + before + after, device=image.device) - before
    if mode == "symmetric":
        index = index % (2 * side)
        index = torch.minimum(index, 2 * side - 1 - index)
    elif mode == "reflect":
        period = torch.full([1], 2 * side - 2, device=image.device).clamp(min=1)
        index = torch.minimum(index % period, period - index % period)
    return image.index_select(axis, index.clamp(0, side - 1))


def erase(inpt: Picture, i: int, j: int, h: int, w: int, v: Tensor, inplace: bool = False) -> Picture:
    """Sets the h×w pixels from row `i` and column `j` to `v`."""
    check_image(inpt)
    erased = inpt.clone() if isinstance(inpt, Tensor) and not inplace else to_image(inpt)
    erased[..., i : i + h, j : j + w] = v.to(erased.device)
    return same_form_as(erased, inpt)
