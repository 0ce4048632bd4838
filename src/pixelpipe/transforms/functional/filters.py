"""Blur, sharpening and noise."""

import math

import torch
from PIL import ImageEnhance, ImageFilter
from torch import Tensor
from torch.nn.functional import conv2d

from pixelpipe.transforms.functional.convert import same_form_as, to_image
from pixelpipe.transforms.functional.dtypes import as_float, clamped_like, rounded_like, white
from pixelpipe.transforms.functional.geometry import extend
from pixelpipe.transforms.functional.inputs import check_color, check_factor, check_image, floats, get_dimensions, pair
from pixelpipe.transforms.scripting import Floats, Ints, Picture


def _convolve(values: Tensor, kernel: Tensor) -> Tensor:
    planes = values.flatten(0, -3)
    count = planes.shape[0]
    return torch.unflatten(conv2d(planes[None], kernel.expand(count, 1, -1, -1), groups=count)[0], 0, values.shape[:-2])


def _gaussian(size: int, sigma: float, like: Tensor) -> Tensor:
    offsets = torch.arange(size, dtype=like.dtype, device=like.device) - size // 2
    return torch.softmax((offsets / sigma) ** 2 * -0.5, 0)


def kernel_sides(kernel_size: Ints) -> list[int]:
    size = pair("kernel_size", kernel_size)
    if min(size) < 1 or size[0] * size[1] % 2 == 0:
        raise ValueError(f"kernel_size must be odd and positive, but is {size}")
    return size


def gaussian_blur(inpt: Picture, kernel_size: Ints, sigma: Floats | None = None) -> Picture:
    """Blurs with a Gaussian. `kernel_size` and `sigma` are for x, then y. Edges are reflected."""
    check_image(inpt)
    size = kernel_sides(kernel_size)
    spread = [0.15 * side + 0.35 for side in size] if sigma is None else floats(sigma)
    if len(spread) not in [1, 2] or min(spread) <= 0:
        raise ValueError(f"sigma must be 1 or 2 positive values, but is {spread}")
    image = to_image(inpt)  # Pillow's own blur has no kernel size
    values = as_float(extend(image, [size[0] // 2, size[1] // 2] * 2, "reflect"))
    values = _convolve(values, _gaussian(size[0], spread[0], values)[None])
    values = _convolve(values, _gaussian(size[1], spread[-1], values)[:, None])
    return same_form_as(rounded_like(values, image), inpt)


def box_blur(image: Picture, sigma: float) -> Picture:
    """Pillow's `GaussianBlur`: three boxes along each axis, each with a third of the variance."""
    check_image(image)
    if not isinstance(image, Tensor):
        return image.filter(ImageFilter.GaussianBlur(sigma))
    variance = sigma * sigma / 3
    radius = math.floor((math.sqrt(12 * variance + 1) - 1) / 2)
    # A box's two end taps count only in part.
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


def adjust_sharpness(inpt: Picture, sharpness_factor: float) -> Picture:
    """Changes the sharpness: a `sharpness_factor` of 0 blurs, 1 changes nothing, and 2 sharpens."""
    check_color(inpt)
    factor = check_factor("sharpness_factor", sharpness_factor)
    if not isinstance(inpt, Tensor):
        return ImageEnhance.Sharpness(inpt).enhance(factor)
    if inpt.shape[-2] < 3 or inpt.shape[-1] < 3:
        return inpt
    # Each pixel moves away from a mean of its neighbourhood, in which it counts five times. The rim stays.
    values = as_float(inpt)
    inner = values[..., 1:-1, 1:-1]
    smooth = (_convolve(values, values.new_ones([3, 3])) + 4 * inner) / 13
    change = (smooth if inpt.is_floating_point() else smooth.round()) - inner
    return clamped_like(values.add(torch.constant_pad_nd(change, [1, 1, 1, 1], 0), alpha=1 - factor), inpt)


def noise_layout(inpt: Picture) -> tuple[list[int], torch.device]:
    """The shape and the device of noise that covers the image."""
    dimensions = get_dimensions(inpt)
    return (list(inpt.shape), inpt.device) if isinstance(inpt, Tensor) else (dimensions, torch.device("cpu"))


def add_noise(inpt: Picture, noise: Tensor, clip: bool) -> Picture:
    """Adds `noise`, which is on the scale where white is 1. Without `clip`, integers wrap around."""
    image = to_image(inpt)
    noisy = image + noise if image.is_floating_point() else image.long() + (noise * white(image.dtype)).long()
    return same_form_as(clamped_like(noisy, image) if clip else noisy.to(image.dtype), inpt)


def gaussian_noise(inpt: Picture, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> Picture:
    """Adds noise from torch's global generator. `mean` and `sigma` are on the scale where white is 1."""
    shape, device = noise_layout(inpt)
    return add_noise(inpt, torch.randn(shape, device=device) * check_factor("sigma", sigma) + mean, clip)
