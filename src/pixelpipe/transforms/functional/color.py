"""Operations on each pixel's colour.

A tensor's results are cut down to whole levels, not rounded, because that is what models trained with torchvision saw.
"""

import torch
from PIL import Image, ImageEnhance, ImageOps
from torch import Tensor

from pixelpipe.errors import SampleTypeError, TransformError
from pixelpipe.transforms.functional.convert import to_dtype
from pixelpipe.transforms.functional.dtypes import as_float, chosen, clamped_like, value_bits, white
from pixelpipe.transforms.functional.inputs import check_color, check_factor, check_image, get_num_channels, ints
from pixelpipe.transforms.scripting import Ints, Picture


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


def _blend(image: Tensor, neutral: Tensor, factor: float) -> Tensor:
    return clamped_like((as_float(image) * factor).add(neutral, alpha=1 - factor), image)


def _pil_lookup(image: Image.Image, table: list[int]) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        raise SampleTypeError(f"this operation needs a PIL image of 8 bits, not {image.mode}: put T.ToImage() first")
    return image.point(table * len(image.getbands()))


def rgb_to_grayscale(inpt: Picture, num_output_channels: int = 1) -> Picture:
    """Turns an image grey, with `num_output_channels` (1 or 3) equal channels."""
    check_color(inpt)
    if num_output_channels not in [1, 3]:
        raise ValueError(f"num_output_channels must be 1 or 3, but is {num_output_channels}")
    if not isinstance(inpt, Tensor):
        return inpt.convert("L") if num_output_channels == 1 else inpt.convert("L").convert("RGB")
    grey = _luma(inpt).to(inpt.dtype)
    return grey if num_output_channels == 1 else torch.cat([grey, grey, grey], -3)


def grayscale_to_rgb(inpt: Picture) -> Picture:
    """Repeats a grey image into three channels. An RGB image stays as it is."""
    channels = get_num_channels(inpt)
    if isinstance(inpt, Tensor):
        return inpt if channels >= 3 else rgb_to_grayscale(inpt, 3)
    return inpt.convert("RGB")


def adjust_brightness(inpt: Picture, brightness_factor: float) -> Picture:
    """Multiplies the brightness by `brightness_factor`: 0 gives black, and 1 changes nothing."""
    check_color(inpt)
    factor = check_factor("brightness_factor", brightness_factor)
    if not isinstance(inpt, Tensor):
        return ImageEnhance.Brightness(inpt).enhance(factor)
    return clamped_like(as_float(inpt) * factor, inpt)


def adjust_contrast(inpt: Picture, contrast_factor: float) -> Picture:
    """Multiplies the contrast by `contrast_factor`: 0 gives the mean grey, and 1 changes nothing."""
    check_color(inpt)
    factor = check_factor("contrast_factor", contrast_factor)
    if not isinstance(inpt, Tensor):
        return ImageEnhance.Contrast(inpt).enhance(factor)
    return _blend(inpt, _luma(inpt).mean([-3, -2, -1], keepdim=True), factor)


def adjust_saturation(inpt: Picture, saturation_factor: float) -> Picture:
    """Multiplies the saturation by `saturation_factor`: 0 gives a grey image, and 1 changes nothing."""
    check_color(inpt)
    factor = check_factor("saturation_factor", saturation_factor)
    if not isinstance(inpt, Tensor):
        return ImageEnhance.Color(inpt).enhance(factor)
    return inpt if inpt.shape[-3] == 1 else _blend(inpt, _luma(inpt), factor)


def adjust_hue(inpt: Picture, hue_factor: float) -> Picture:
    """Turns the colour wheel by `hue_factor` of a turn, from -0.5 to 0.5."""
    check_color(inpt)
    if abs(hue_factor) > 0.5:
        raise ValueError(f"hue_factor must be between -0.5 and 0.5, but is {hue_factor}")
    if get_num_channels(inpt) < 3:
        return inpt
    return _tensor_hue(inpt, hue_factor) if isinstance(inpt, Tensor) else _pil_hue(inpt, hue_factor)


def _tensor_hue(image: Tensor, turn: float) -> Tensor:
    values = as_float(image)
    red, green, blue = values.chunk(3, -3)
    top = values.amax(-3, keepdim=True)
    chroma = top - values.amin(-3, keepdim=True)
    # The angle in sixths of a turn, times the chroma. Turning it leaves the largest and smallest channels' values.
    angle = torch.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    angle = torch.where(top == red, green - blue, angle) / torch.where(chroma > 0, chroma, 1.0) + 6 * turn
    phase = torch.cat([angle + 5, angle + 3, angle + 1], -3) % 6
    turned = top - chroma * torch.minimum(phase, 4 - phase).clamp(0, 1)
    if image.is_floating_point():
        return turned.to(image.dtype)
    return clamped_like(turned * (1 + 0.999 / white(image.dtype)), image)


def _pil_hue(image: Image.Image, turn: float) -> Image.Image:
    turned = [(level + int(turn * 255)) % 256 for level in range(256)]
    result = image.convert("HSV").point([*turned, *range(256), *range(256)]).convert(image.mode)
    if image.mode == "RGBA":
        result.putalpha(image.getchannel("A"))
    return result


def adjust_gamma(inpt: Picture, gamma: float, gain: float = 1.0) -> Picture:
    """Makes each value `gain * value ** gamma`, on the scale where white is 1."""
    check_image(inpt)
    check_factor("gamma", gamma)
    if not isinstance(inpt, Tensor):
        return _pil_lookup(inpt, [min(int(255.999 * gain * (level / 255) ** gamma), 255) for level in range(256)])
    values = inpt if inpt.is_floating_point() else to_dtype(inpt, torch.float32, True)
    return to_dtype((values**gamma * gain).clamp(0, 1), inpt.dtype, True)


def posterize(inpt: Picture, bits: int) -> Picture:
    """Keeps the top `bits` of each 8-bit value."""
    check_image(inpt)
    if bits < 0 or bits > 8:
        raise ValueError(f"bits must be between 0 and 8, but is {bits}")
    if not isinstance(inpt, Tensor):
        return _pil_lookup(inpt, [level >> (8 - bits) << (8 - bits) for level in range(256)])
    if inpt.is_floating_point():
        levels = 1 << bits
        return (inpt * levels).floor().clamp(0, levels - 1) / levels
    depth = value_bits(inpt.dtype)
    return inpt if bits >= depth else inpt & (((1 << bits) - 1) << (depth - bits))


def solarize(inpt: Picture, threshold: float) -> Picture:
    """Inverts the values from `threshold` up."""
    check_image(inpt)
    if not isinstance(inpt, Tensor):
        return _pil_lookup(inpt, [level if level < threshold else 255 - level for level in range(256)])
    if threshold > white(inpt.dtype):
        raise TransformError(
            f"the threshold is {threshold}, but this image's white is {white(inpt.dtype)}: "
            "solarize before converting to float, or divide the threshold by 255"
        )
    return chosen(_computable(inpt) >= threshold, invert(inpt), inpt)


def solarize_add(inpt: Picture, amount: int) -> Picture:
    """Adds `amount` levels to the darker half of the values."""
    check_image(inpt)
    if not isinstance(inpt, Tensor):
        return _pil_lookup(inpt, [min(level + amount, 255) if level < 128 else level for level in range(256)])
    step = white(inpt.dtype) / 255
    return chosen(_computable(inpt) < 128 * step, clamped_like(as_float(inpt) + amount * step, inpt), inpt)


def invert(inpt: Picture) -> Picture:
    """Makes the negative: each value becomes white minus that value."""
    check_image(inpt)
    if not isinstance(inpt, Tensor):
        return ImageOps.invert(inpt)
    if inpt.is_floating_point():
        return 1 - inpt
    return (((1 << value_bits(inpt.dtype)) - 1) - _computable(inpt)).to(inpt.dtype)


def autocontrast(inpt: Picture) -> Picture:
    """Stretches each channel, so that its darkest value is black and its lightest white."""
    check_color(inpt)
    if not isinstance(inpt, Tensor):
        return ImageOps.autocontrast(inpt)
    values = as_float(inpt)
    low = values.amin([-2, -1], keepdim=True)
    spread = values.amax([-2, -1], keepdim=True) - low
    return chosen(spread > 0, clamped_like((values - low) / (spread * (1 / white(inpt.dtype))), inpt), inpt)


def equalize(inpt: Picture) -> Picture:
    """Remaps each channel so that its histogram is flat."""
    check_image(inpt)
    if not isinstance(inpt, Tensor):
        return ImageOps.equalize(inpt)
    levels = to_dtype(inpt, torch.uint8, True).flatten(-2).flatten(0, -2).long()
    counts = levels.new_zeros([levels.shape[0], 256]).scatter_add(1, levels, torch.ones_like(levels))
    darker = counts.cumsum(1) - counts
    step = darker.gather(1, levels.amax(1, keepdim=True)) // 255
    spread = ((darker + step // 2) // step.clamp(min=1)).clamp(max=255).gather(1, levels)
    return to_dtype(torch.where(step > 0, spread, levels).to(torch.uint8).reshape(inpt.shape), inpt.dtype, True)


def permute_channels(inpt: Picture, permutation: Ints) -> Picture:
    """Reorders the channels: channel c of the result is channel `permutation[c]` of the image."""
    order, channels = ints(permutation), get_num_channels(inpt)
    if len(order) != channels:
        raise TransformError(f"the permutation {order} does not fit an image of {channels} channels")
    if isinstance(inpt, Tensor):
        return inpt.index_select(-3, torch.tensor(order, device=inpt.device))
    bands = inpt.split()
    return inpt if channels == 1 else Image.merge(inpt.mode, [bands[index] for index in order])
