"""The kernels of warps. They read the source at an x and y for each output pixel, where -1 and 1 are its edges.

Shears put whole rows exactly between two pixels. So that they fall the same way here, in the native core and in
torchvision, positions are float32 and are rounded at the same steps.
"""

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import grid_sample

from pixelpipe.transforms.functional.convert import same_form_as, to_image
from pixelpipe.transforms.functional.dtypes import as_float, channel_values, chosen, rounded_like
from pixelpipe.transforms.functional.inputs import pil_fill
from pixelpipe.transforms.interpolation import pil_filter
from pixelpipe.transforms.layout import project
from pixelpipe.transforms.scripting import Picture


def _centers(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    x, y = torch.arange(width, device=device).float(), torch.arange(height, device=device).float()
    return x[None] + 0.5, y[:, None] + 0.5


def _affine_axis(x: Tensor, y: Tensor, terms: list[float], side: int) -> Tensor:
    height, width = y.shape[0], x.shape[1]
    offset = terms[0] * width / 2 + terms[1] * height / 2 + terms[2] - side / 2
    scaled = (torch.tensor([terms[0], terms[1], offset], dtype=torch.float32) / (side / 2)).to(x.device)
    return (x - width / 2) * scaled[0] + (y - height / 2) * scaled[1] + scaled[2]


def warp_kernel(
    image: Picture, matrix: list[float], height: int, width: int, mode: str, fill: list[float] | None
) -> Picture:
    """`mode` is a name that `mode_name` or `as_in_pillow` gave."""
    if not isinstance(image, Tensor):
        method = Image.Transform.AFFINE if len(matrix) == 6 else Image.Transform.PERSPECTIVE
        return image.transform((width, height), method, matrix, pil_filter(mode), fillcolor=pil_fill(fill, image))
    if mode.startswith("pillow-"):
        x, y = _centers(height, width, torch.device("cpu"))  # not every device has float64
        x, y = project(x.double(), y.double(), matrix)
        return _pillow_sample(image, x, y, mode == "pillow-bicubic", fill)
    x, y = _centers(height, width, image.device)
    rows, columns = image.shape[-2], image.shape[-1]
    if len(matrix) == 6:
        return _sample(image, _affine_axis(x, y, matrix[:3], columns), _affine_axis(x, y, matrix[3:], rows), mode, fill)
    x, y = project(x, y, matrix)
    return _sample(image, x / (columns / 2) - 1, y / (rows / 2) - 1, mode, fill)


def elastic_kernel(inpt: Picture, displacement: Tensor, mode: str, fill: list[float] | None) -> Picture:
    image = to_image(inpt)
    height, width = image.shape[-2], image.shape[-1]
    x, y = _centers(height, width, image.device)
    shift = displacement[0].to(x)
    x, y = x / (width / 2) - 1 + shift[..., 0], y / (height / 2) - 1 + shift[..., 1]
    return same_form_as(_sample(image, x, y, mode, fill), inpt)


def _sample(image: Tensor, x: Tensor, y: Tensor, mode: str, fill: list[float] | None) -> Tensor:
    height, width = image.shape[-2], image.shape[-1]
    if mode == "nearest":  # by index, which keeps every value of any integer type
        x, y = ((x + 1) * (width / 2) - 0.5).round(), ((y + 1) * (height / 2) - 0.5).round()
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        index = torch.where(inside, y.long() * width + x.long(), 0)
        picked = torch.unflatten(image.flatten(-2).index_select(-1, index.flatten()), -1, x.shape)
        outside = [0.0] if fill is None else fill
        if not image.is_floating_point():
            outside = [float(round(value)) for value in outside]
        return chosen(inside, picked, channel_values("fill", outside, image))
    planes = as_float(image).flatten(0, -3)[None]
    grid = torch.stack([x, y], -1)[None].to(planes.dtype)
    values = torch.unflatten(grid_sample(planes, grid, mode, "zeros", False)[0], 0, image.shape[:-2])
    if fill is not None:
        cover = grid_sample(planes.new_ones([1, 1, height, width]), grid, mode, "zeros", False)[0]
        background = channel_values("fill", fill, values)
        values = (values - background) * cover + background
    return rounded_like(values, image)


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


def _pillow_sample(image: Tensor, x: Tensor, y: Tensor, cubic: bool, fill: list[float] | None) -> Tensor:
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
    return chosen(inside.to(image.device), picked, channel_values("fill", [0.0] if fill is None else fill, image))


def displace(x: Tensor, y: Tensor, displacement: Tensor) -> tuple[Tensor, Tensor]:
    """Where an elastic warp takes points. The displacement is that at the destination, so a few steps find it."""
    height, width = displacement.shape[1], displacement.shape[2]
    field = displacement[0].to(x)
    to_x, to_y = x, y
    for _ in range(4):
        shift = field[to_y.long().clamp(0, height - 1), to_x.long().clamp(0, width - 1)]
        to_x, to_y = x - shift[..., 0] * (width / 2), y - shift[..., 1] * (height / 2)
    return to_x, to_y
