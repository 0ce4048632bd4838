"""Blur, sharpening, noise and compression."""

import torch
from torch import Tensor

from pixelpipe.transforms.aliases import Floats, Ints, Picture
from pixelpipe.transforms.functional.inputs import check_color, check_factor, check_image, floats, get_dimensions, pair
from pixelpipe.transforms.functional.pil import filters as pil
from pixelpipe.transforms.functional.tensor import filters as tensor
from pixelpipe.transforms.functional.tensor import jpeg as tensor_jpeg
from pixelpipe.transforms.functional.tensor import pillow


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
    spread = [spread[0], spread[-1]]
    if isinstance(inpt, Tensor):
        return tensor.gaussian_blur(inpt, size, spread)
    return pil.gaussian_blur(inpt, size, spread)


def box_blur(inpt: Picture, sigma: float) -> Picture:
    """Pillow's `GaussianBlur`, which is a stack of boxes."""
    check_image(inpt)
    return pillow.box_blur(inpt, sigma) if isinstance(inpt, Tensor) else pil.box_blur(inpt, sigma)


def adjust_sharpness(inpt: Picture, sharpness_factor: float) -> Picture:
    """Changes the sharpness: a `sharpness_factor` of 0 blurs, 1 changes nothing, and 2 sharpens."""
    check_color(inpt)
    factor = check_factor("sharpness_factor", sharpness_factor)
    return tensor.sharpness(inpt, factor) if isinstance(inpt, Tensor) else pil.sharpness(inpt, factor)


def noise_layout(inpt: Picture) -> tuple[list[int], torch.device]:
    """The shape and the device of noise that covers the image."""
    dimensions = get_dimensions(inpt)
    return (list(inpt.shape), inpt.device) if isinstance(inpt, Tensor) else (dimensions, torch.device("cpu"))


def add_noise(inpt: Picture, noise: Tensor, clip: bool) -> Picture:
    return tensor.add_noise(inpt, noise, clip) if isinstance(inpt, Tensor) else pil.add_noise(inpt, noise, clip)


def gaussian_noise(inpt: Picture, mean: float = 0.0, sigma: float = 0.1, clip: bool = True) -> Picture:
    """Adds noise from torch's global generator. `mean` and `sigma` are on the scale where white is 1."""
    shape, device = noise_layout(inpt)
    return add_noise(inpt, torch.randn(shape, device=device) * check_factor("sigma", sigma) + mean, clip)


def jpeg(image: Picture, quality: int) -> Picture:
    """Returns the image as it would be after saving it as a JPEG of this `quality` and loading it again."""
    check_color(image)
    if quality < 1 or quality > 100:
        raise ValueError(f"quality must be between 1 and 100, but is {quality}")
    return tensor_jpeg.jpeg(image, quality) if isinstance(image, Tensor) else pil.jpeg(image, quality)
