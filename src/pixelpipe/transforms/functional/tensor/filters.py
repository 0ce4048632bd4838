import torch
from torch import Tensor
from torch.nn.functional import conv2d

from pixelpipe.transforms.functional.tensor.color import limited
from pixelpipe.transforms.functional.tensor.convert import as_float, rounded_like, white
from pixelpipe.transforms.functional.tensor.geometry import pad


def _convolve(values: Tensor, kernel: Tensor) -> Tensor:
    planes = values.flatten(0, -3)
    count = planes.shape[0]
    return torch.unflatten(conv2d(planes[None], kernel.expand(count, 1, -1, -1), groups=count)[0], 0, values.shape[:-2])


def _bell(size: int, sigma: float, like: Tensor) -> Tensor:
    offsets = torch.arange(size, dtype=like.dtype, device=like.device) - size // 2
    return torch.softmax((offsets / sigma) ** 2 * -0.5, 0)


def gaussian_blur(image: Tensor, size: list[int], sigma: list[float]) -> Tensor:
    """`size` and `sigma` are for x, then y."""
    values = as_float(pad(image, [size[0] // 2, size[1] // 2] * 2, [0.0], "reflect"))
    values = _convolve(values, _bell(size[0], sigma[0], values)[None])
    return rounded_like(_convolve(values, _bell(size[1], sigma[1], values)[:, None]), image)


def sharpness(image: Tensor, factor: float) -> Tensor:
    """Moves each pixel away from a mean of its neighbourhood, in which it counts five times. The rim stays."""
    if image.shape[-2] < 3 or image.shape[-1] < 3:
        return image
    values = as_float(image)
    inner = values[..., 1:-1, 1:-1]
    smooth = (_convolve(values, values.new_ones([3, 3])) + 4 * inner) / 13
    change = (smooth if image.is_floating_point() else smooth.round()) - inner
    return limited(values.add(torch.constant_pad_nd(change, [1, 1, 1, 1], 0), alpha=1 - factor), image)


def add_noise(image: Tensor, noise: Tensor, clip: bool) -> Tensor:
    """`noise` is on the scale where white is 1. Without `clip`, integers wrap around."""
    noisy = image + noise if image.is_floating_point() else image.long() + (noise * white(image.dtype)).long()
    return limited(noisy, image) if clip else noisy.to(image.dtype)
