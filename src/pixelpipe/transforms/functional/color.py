"""Operations on each pixel's colour."""

import torch
from torch import Tensor

from pixelpipe.errors import TransformError
from pixelpipe.transforms.aliases import Ints, Picture
from pixelpipe.transforms.functional.inputs import check_color, check_factor, check_image, get_num_channels, ints
from pixelpipe.transforms.functional.pil import color as pil
from pixelpipe.transforms.functional.tensor import color as tensor


def rgb_to_grayscale(inpt: Picture, num_output_channels: int = 1) -> Picture:
    """Turns an image grey, with `num_output_channels` (1 or 3) equal channels."""
    check_color(inpt)
    if num_output_channels not in [1, 3]:
        raise ValueError(f"num_output_channels must be 1 or 3, but is {num_output_channels}")
    if isinstance(inpt, Tensor):
        return tensor.grayscale(inpt, num_output_channels)
    return pil.grayscale(inpt, num_output_channels)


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
    return tensor.brightness(inpt, factor) if isinstance(inpt, Tensor) else pil.brightness(inpt, factor)


def adjust_contrast(inpt: Picture, contrast_factor: float) -> Picture:
    """Multiplies the contrast by `contrast_factor`: 0 gives the mean grey, and 1 changes nothing."""
    check_color(inpt)
    factor = check_factor("contrast_factor", contrast_factor)
    return tensor.contrast(inpt, factor) if isinstance(inpt, Tensor) else pil.contrast(inpt, factor)


def adjust_saturation(inpt: Picture, saturation_factor: float) -> Picture:
    """Multiplies the saturation by `saturation_factor`: 0 gives a grey image, and 1 changes nothing."""
    check_color(inpt)
    factor = check_factor("saturation_factor", saturation_factor)
    return tensor.saturation(inpt, factor) if isinstance(inpt, Tensor) else pil.saturation(inpt, factor)


def adjust_hue(inpt: Picture, hue_factor: float) -> Picture:
    """Turns the colour wheel by `hue_factor` of a turn, from -0.5 to 0.5."""
    check_color(inpt)
    if abs(hue_factor) > 0.5:
        raise ValueError(f"hue_factor must be between -0.5 and 0.5, but is {hue_factor}")
    return tensor.hue(inpt, hue_factor) if isinstance(inpt, Tensor) else pil.hue(inpt, hue_factor)


def adjust_gamma(inpt: Picture, gamma: float, gain: float = 1.0) -> Picture:
    """Makes each value `gain * value ** gamma`, on the scale where white is 1."""
    check_image(inpt)
    check_factor("gamma", gamma)
    return tensor.gamma(inpt, gamma, gain) if isinstance(inpt, Tensor) else pil.gamma(inpt, gamma, gain)


def posterize(inpt: Picture, bits: int) -> Picture:
    """Keeps the top `bits` of each 8-bit value."""
    check_image(inpt)
    if bits < 0 or bits > 8:
        raise ValueError(f"bits must be between 0 and 8, but is {bits}")
    return tensor.posterize(inpt, bits) if isinstance(inpt, Tensor) else pil.posterize(inpt, bits)


def solarize(inpt: Picture, threshold: float) -> Picture:
    """Inverts the values from `threshold` up."""
    check_image(inpt)
    return tensor.solarize(inpt, threshold) if isinstance(inpt, Tensor) else pil.solarize(inpt, threshold)


def solarize_add(inpt: Picture, amount: int) -> Picture:
    """Adds `amount` levels to the darker half of the values."""
    check_image(inpt)
    return tensor.solarize_add(inpt, amount) if isinstance(inpt, Tensor) else pil.solarize_add(inpt, amount)


def invert(inpt: Picture) -> Picture:
    """Makes the negative: each value becomes white minus that value."""
    check_image(inpt)
    return tensor.invert(inpt) if isinstance(inpt, Tensor) else pil.invert(inpt)


def autocontrast(inpt: Picture) -> Picture:
    """Stretches each channel, so that its darkest value is black and its lightest white."""
    check_color(inpt)
    return tensor.autocontrast(inpt) if isinstance(inpt, Tensor) else pil.autocontrast(inpt)


def equalize(inpt: Picture) -> Picture:
    """Remaps each channel so that its histogram is flat."""
    check_image(inpt)
    return tensor.equalize(inpt) if isinstance(inpt, Tensor) else pil.equalize(inpt)


def permute_channels(inpt: Picture, permutation: Ints) -> Picture:
    """Reorders the channels: channel c of the result is channel `permutation[c]` of the image."""
    order, channels = ints(permutation), get_num_channels(inpt)
    if len(order) != channels:
        raise TransformError(f"the permutation {order} does not fit an image of {channels} channels")
    if isinstance(inpt, Tensor):
        return inpt.index_select(-3, torch.tensor(order, device=inpt.device))
    return pil.permute(inpt, order)
