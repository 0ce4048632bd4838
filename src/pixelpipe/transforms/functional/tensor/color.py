"""Results are cut down to whole levels, not rounded, because that is what models trained with torchvision saw."""

import torch
from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.transforms.functional.tensor.convert import as_float, to_dtype, value_bits, white


def _luma(image: Tensor) -> Tensor:
    values = as_float(image)
    if image.shape[-3] == 1:
        return values
    red, green, blue = values.chunk(3, -3)
    luma = (red * 0.2989).add(green, alpha=0.587).add(blue, alpha=0.114)
    return luma if image.is_floating_point() else luma.floor()


def _computable(image: Tensor) -> Tensor:
    """torch can neither add nor compare unsigned integers of over 8 bits."""
    return image.long() if value_bits(image.dtype) in [16, 32] else image


def limited(values: Tensor, image: Tensor) -> Tensor:
    return values.clamp(0, white(image.dtype)).to(image.dtype)


def _blend(image: Tensor, neutral: Tensor, factor: float) -> Tensor:
    return limited((as_float(image) * factor).add(neutral, alpha=1 - factor), image)


def grayscale(image: Tensor, channels: int) -> Tensor:
    grey = _luma(image).to(image.dtype)
    return grey if channels == 1 else torch.cat([grey, grey, grey], -3)


def brightness(image: Tensor, factor: float) -> Tensor:
    return limited(as_float(image) * factor, image)


def contrast(image: Tensor, factor: float) -> Tensor:
    return _blend(image, _luma(image).mean([-3, -2, -1], keepdim=True), factor)


def saturation(image: Tensor, factor: float) -> Tensor:
    return image if image.shape[-3] == 1 else _blend(image, _luma(image), factor)


def hue(image: Tensor, turn: float) -> Tensor:
    if image.shape[-3] == 1:
        return image
    values = as_float(image)
    red, green, blue = values.chunk(3, -3)
    top = values.amax(-3, keepdim=True)
    chroma = top - values.amin(-3, keepdim=True)
    # The angle in sixths of a turn, times the chroma. Turning it leaves the largest and smallest channels' values.
    angle = torch.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    angle = torch.where(top == red, green - blue, angle) / torch.where(chroma > 0, chroma, 1.0) + 6 * turn
    phase = torch.cat([angle + 5, angle + 3, angle + 1], -3) % 6
    turned = top - chroma * torch.minimum(phase, 4 - phase).clamp(0, 1)
    return (
        turned.to(image.dtype)
        if image.is_floating_point()
        else limited(turned * (1 + 0.999 / white(image.dtype)), image)
    )


def gamma(image: Tensor, power: float, gain: float) -> Tensor:
    values = image if image.is_floating_point() else to_dtype(image, torch.float32, True)
    return to_dtype((values**power * gain).clamp(0, 1), image.dtype, True)


def posterize(image: Tensor, bits: int) -> Tensor:
    if image.is_floating_point():
        levels = 1 << bits
        return (image * levels).floor().clamp(0, levels - 1) / levels
    depth = value_bits(image.dtype)
    return image if bits >= depth else image & (((1 << bits) - 1) << (depth - bits))


def invert(image: Tensor) -> Tensor:
    if image.is_floating_point():
        return 1 - image
    return (((1 << value_bits(image.dtype)) - 1) - _computable(image)).to(image.dtype)


def solarize(image: Tensor, threshold: float) -> Tensor:
    if threshold > white(image.dtype):
        raise TransformError(
            f"the threshold is {threshold}, but this image's white is {white(image.dtype)}: "
            "solarize before converting to float, or divide the threshold by 255"
        )
    return torch.where(_computable(image) >= threshold, invert(image), image)


def solarize_add(image: Tensor, amount: int) -> Tensor:
    level = white(image.dtype) / 255
    return torch.where(_computable(image) < 128 * level, limited(as_float(image) + amount * level, image), image)


def autocontrast(image: Tensor) -> Tensor:
    values = as_float(image)
    low = values.amin([-2, -1], keepdim=True)
    spread = values.amax([-2, -1], keepdim=True) - low
    return torch.where(spread > 0, limited((values - low) / (spread * (1 / white(image.dtype))), image), image)


def equalize(image: Tensor) -> Tensor:
    levels = to_dtype(image, torch.uint8, True).flatten(-2).flatten(0, -2).long()
    counts = levels.new_zeros([levels.shape[0], 256]).scatter_add(1, levels, torch.ones_like(levels))
    darker = counts.cumsum(1) - counts
    step = darker.gather(1, levels.amax(1, keepdim=True)) // 255
    spread = ((darker + step // 2) // step.clamp(min=1)).clamp(max=255).gather(1, levels)
    return to_dtype(torch.where(step > 0, spread, levels).to(torch.uint8).reshape(image.shape), image.dtype, True)
