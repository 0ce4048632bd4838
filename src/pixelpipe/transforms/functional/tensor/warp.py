"""A warp is given by the source's x and y for the centre of every output pixel, where -1 and 1 are the source's edges.

Shears put whole rows exactly between two pixels. So that they fall the same way here, in the native core and in
torchvision, positions are float32 and are rounded at the same steps.
"""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from pixelpipe.transforms.functional.tensor import pillow
from pixelpipe.transforms.functional.tensor.convert import as_float, channel_values, rounded_like


def _centers(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    x, y = torch.arange(width, device=device).float(), torch.arange(height, device=device).float()
    return x[None] + 0.5, y[:, None] + 0.5


def _affine_axis(x: Tensor, y: Tensor, terms: list[float], side: int) -> Tensor:
    height, width = y.shape[0], x.shape[1]
    offset = terms[0] * width / 2 + terms[1] * height / 2 + terms[2] - side / 2
    scaled = (torch.tensor([terms[0], terms[1], offset], dtype=torch.float32) / (side / 2)).to(x.device)
    return (x - width / 2) * scaled[0] + (y - height / 2) * scaled[1] + scaled[2]


def project(x: Tensor, y: Tensor, matrix: list[float]) -> tuple[Tensor, Tensor]:
    """Points through an affine matrix of 6 values, or a perspective one of 8."""
    to_x, to_y = x * matrix[0] + (y * matrix[1] + matrix[2]), x * matrix[3] + (y * matrix[4] + matrix[5])
    if len(matrix) == 6:
        return to_x, to_y
    depth = x * matrix[6] + (y * matrix[7] + 1)
    return to_x / depth, to_y / depth


def warp(image: Tensor, matrix: list[float], height: int, width: int, mode: str, fill: list[float] | None) -> Tensor:
    if mode.startswith("pillow-"):
        x, y = _centers(height, width, torch.device("cpu"))  # not every device has float64
        x, y = project(x.double(), y.double(), matrix)
        return pillow.sample(image, x, y, mode == "pillow-bicubic", fill)
    x, y = _centers(height, width, image.device)
    rows, columns = image.shape[-2], image.shape[-1]
    if len(matrix) == 6:
        return _sample(image, _affine_axis(x, y, matrix[:3], columns), _affine_axis(x, y, matrix[3:], rows), mode, fill)
    x, y = project(x, y, matrix)
    return _sample(image, x / (columns / 2) - 1, y / (rows / 2) - 1, mode, fill)


def elastic(image: Tensor, displacement: Tensor, mode: str, fill: list[float] | None) -> Tensor:
    height, width = image.shape[-2], image.shape[-1]
    x, y = _centers(height, width, image.device)
    shift = displacement[0].to(x)
    return _sample(image, x / (width / 2) - 1 + shift[..., 0], y / (height / 2) - 1 + shift[..., 1], mode, fill)


def _sample(image: Tensor, x: Tensor, y: Tensor, mode: str, fill: list[float] | None) -> Tensor:
    height, width = image.shape[-2], image.shape[-1]
    if mode == "nearest":  # by index, which keeps every value of any integer type
        x, y = ((x + 1) * (width / 2) - 0.5).round(), ((y + 1) * (height / 2) - 0.5).round()
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        index = torch.where(inside, y.long() * width + x.long(), 0)
        picked = torch.unflatten(image.flatten(-2).index_select(-1, index.flatten()), -1, x.shape)
        ink = [0.0] if fill is None else fill
        if not image.is_floating_point():
            ink = [float(round(value)) for value in ink]
        return torch.where(inside, picked, channel_values("fill", ink, image))
    planes = as_float(image).flatten(0, -3)[None]
    grid = torch.stack([x, y], -1)[None].to(planes.dtype)
    values = torch.unflatten(grid_sample(planes, grid, mode, "zeros", False)[0], 0, image.shape[:-2])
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
    matrix: list[float] = solution[:, 0].float().double().tolist()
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
