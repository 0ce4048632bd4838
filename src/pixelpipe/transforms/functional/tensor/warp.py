"""A warp is given by the source's x and y, each H×W, for the centre of every output pixel."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from pixelpipe.transforms.functional.tensor.convert import as_float, channel_values, rounded_like


def _centers(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    dtype = torch.float32 if device.type == "mps" else torch.float64
    x, y = torch.arange(width, dtype=dtype, device=device), torch.arange(height, dtype=dtype, device=device)
    return x[None] + 0.5, y[:, None] + 0.5


def project(x: Tensor, y: Tensor, matrix: list[float]) -> tuple[Tensor, Tensor]:
    """Points through an affine matrix of 6 values, or a perspective one of 8."""
    to_x, to_y = x * matrix[0] + (y * matrix[1] + matrix[2]), x * matrix[3] + (y * matrix[4] + matrix[5])
    if len(matrix) == 6:
        return to_x, to_y
    depth = x * matrix[6] + (y * matrix[7] + 1)
    return to_x / depth, to_y / depth


def warp(image: Tensor, matrix: list[float], height: int, width: int, mode: str, fill: list[float] | None) -> Tensor:
    x, y = _centers(height, width, image.device)
    x, y = project(x, y, matrix)
    return _sample(image, x, y, mode, fill)


def elastic(image: Tensor, displacement: Tensor, mode: str, fill: list[float] | None) -> Tensor:
    height, width = image.shape[-2], image.shape[-1]
    x, y = _centers(height, width, image.device)
    shift = displacement[0].to(image.device)
    return _sample(image, x + shift[..., 0] * (width / 2), y + shift[..., 1] * (height / 2), mode, fill)


def _sample(image: Tensor, x: Tensor, y: Tensor, mode: str, fill: list[float] | None) -> Tensor:
    height, width = image.shape[-2], image.shape[-1]
    if mode == "nearest":
        # Shears put whole rows on a pixel's edge. The nudge sends them all one way, whatever the rounding.
        x, y = (x + 1e-7).floor(), (y + 1e-7).floor()
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        index = torch.where(inside, y.long() * width + x.long(), 0)
        picked = image.flatten(-2).index_select(-1, index.flatten()).unflatten(-1, x.shape)
        return torch.where(inside, picked, channel_values("fill", [0.0] if fill is None else fill, image))
    planes = as_float(image).flatten(0, -3)[None]
    grid = torch.stack([x * (2 / width) - 1, y * (2 / height) - 1], -1)[None].to(planes.dtype)
    values = grid_sample(planes, grid, mode, "zeros", False)[0].unflatten(0, image.shape[:-2])
    if fill is not None:
        cover = grid_sample(planes.new_ones([1, 1, height, width]), grid, mode, "zeros", False)[0]
        background = channel_values("fill", fill, values)
        values = (values - background) * cover + background
    return rounded_like(values, image)


def homography(sources: list[list[int]], targets: list[list[int]]) -> list[float]:
    """The perspective matrix that takes four points to four others."""
    if len(sources) != 4 or len(targets) != 4:
        raise ValueError(f"a perspective needs four corners and four targets, but got {sources} and {targets}")
    start, end = torch.tensor(sources, dtype=torch.float64), torch.tensor(targets, dtype=torch.float64)
    point = torch.cat([start, torch.ones_like(start[:, :1])], 1)
    blank = torch.zeros_like(point)
    for_x, for_y = torch.cat([point, blank, -end[:, :1] * start], 1), torch.cat([blank, point, -end[:, 1:] * start], 1)
    # Least squares, because the corners of a tiny image can coincide.
    solution = torch.linalg.lstsq(torch.cat([for_x, for_y]), end.t().reshape(8, 1), driver="gelsd")[0]
    matrix: list[float] = solution[:, 0].tolist()
    return matrix


def displace(x: Tensor, y: Tensor, displacement: Tensor) -> tuple[Tensor, Tensor]:
    """Where `elastic` takes points. The displacement is given at the destination, so a few steps close in on it."""
    height, width = displacement.shape[1], displacement.shape[2]
    field = displacement[0].to(x)
    to_x, to_y = x, y
    for _ in range(4):
        shift = field[to_y.long().clamp(0, height - 1), to_x.long().clamp(0, width - 1)]
        to_x, to_y = x - shift[..., 0] * (width / 2), y - shift[..., 1] * (height / 2)
    return to_x, to_y
