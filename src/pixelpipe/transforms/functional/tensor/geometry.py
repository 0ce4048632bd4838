import torch
from torch import Tensor

from pixelpipe.transforms.functional.tensor.convert import channel_values


def crop(image: Tensor, top: int, left: int, height: int, width: int) -> Tensor:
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


def pad(image: Tensor, margins: list[int], fill: list[float], mode: str) -> Tensor:
    """`margins` are left, top, right and bottom, and none is negative."""
    left, top, right, bottom = margins
    if mode != "constant":
        return _extend(_extend(image, -2, top, bottom, mode), -1, left, right, mode)
    if len(fill) == 1:
        return torch.constant_pad_nd(image, [left, right, top, bottom], fill[0])
    inside = torch.ones(image.shape[-2:], dtype=torch.bool, device=image.device)
    inside = torch.constant_pad_nd(inside, [left, right, top, bottom], 0)
    padded = torch.constant_pad_nd(image, [left, right, top, bottom], 0)
    return torch.where(inside, padded, channel_values("fill", fill, image))


def _extend(image: Tensor, axis: int, before: int, after: int, mode: str) -> Tensor:
    side = image.shape[axis]
    index = torch.arange(side + before + after, device=image.device) - before
    if mode == "symmetric":
        index = index % (2 * side)
        index = torch.minimum(index, 2 * side - 1 - index)
    elif mode == "reflect":
        period = torch.full([1], 2 * side - 2, device=image.device).clamp(min=1)
        index = torch.minimum(index % period, period - index % period)
    return image.index_select(axis, index.clamp(0, side - 1))


def erase(image: Tensor, top: int, left: int, height: int, width: int, value: Tensor, inplace: bool) -> Tensor:
    erased = image if inplace else image.clone()
    erased[..., top : top + height, left : left + width] = value.to(image.device)
    return erased
