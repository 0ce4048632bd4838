"""Pillow's warps and blur on tensors, for the transforms that were converted from ones that take PIL images."""

import math

import torch
from torch import Tensor

from pixelpipe.transforms.functional.tensor.convert import as_float, channel_values, rounded_like


def _taps(position: Tensor, side: int, cubic: bool) -> tuple[list[Tensor], list[Tensor]]:
    """The neighbours of each position along one axis, with the edge repeated, and their weights."""
    before = (position - 0.5).floor()
    t = position - 0.5 - before
    rest = 1 - t
    weights = [rest, t]
    if cubic:
        weights = [-t * rest * rest, rest * (1 + t * rest), t * (1 + t * rest), -t * t * rest]
    first = before.long() - (1 if cubic else 0)
    return [(first + k).clamp(0, side - 1) for k in range(len(weights))], weights


def sample(image: Tensor, x: Tensor, y: Tensor, cubic: bool, fill: list[float] | None) -> Tensor:
    """Reads the image at (x, y), where its first pixel spans 0 to 1. What lies outside is `fill`, with no fade."""
    height, width = image.shape[-2], image.shape[-1]
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    values = as_float(image).flatten(-2)
    columns, across = _taps(torch.where(inside, x, 0.0).to(values), width, cubic)
    rows, down = _taps(torch.where(inside, y, 0.0).to(values), height, cubic)
    total = values.new_zeros([1])
    for row, tall in zip(rows, down):  # noqa: B905 (TorchScript has no strict zip)
        for column, wide in zip(columns, across):  # noqa: B905
            total = total + values.index_select(-1, (row * width + column).flatten()) * (tall * wide).flatten()
    picked = rounded_like(torch.unflatten(total, -1, x.shape), image)
    return torch.where(inside.to(image.device), picked, channel_values("fill", [0.0] if fill is None else fill, image))


def box_blur(image: Tensor, sigma: float) -> Tensor:
    """Three boxes along each axis, each with a third of the variance. A box's two end taps count in part."""
    variance = sigma * sigma / 3
    radius = math.floor((math.sqrt(12 * variance + 1) - 1) / 2)
    part = (2 * radius + 1) * (radius * (radius + 1) / 3 - variance) / (2 * (variance - (radius + 1) ** 2))
    # Pillow's weights are whole numbers out of 2^24, which decides how a sum halfway between two levels is rounded.
    inner = int(16777216 / (2 * (radius + part) + 1))
    outer = (16777216 - (2 * radius + 1) * inner) // 2
    for axis in [-1, -1, -1, -2, -2, -2]:
        values, side = as_float(image) if image.is_floating_point() else image.long(), image.shape[axis]
        total = torch.zeros_like(values)
        for k in range(-radius - 1, radius + 2):
            neighbours = values.index_select(axis, torch.arange(k, side + k, device=image.device).clamp(0, side - 1))
            total = total + neighbours * (outer if abs(k) > radius else inner)
        image = (total / 16777216 if image.is_floating_point() else (total + 8388608) >> 24).to(image.dtype)
    return image
