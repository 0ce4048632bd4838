"""The ranges of pixel types, and the ways between them and the floats that kernels compute in."""

import torch
from torch import Tensor

from pixelpipe.errors import PipelineError
from pixelpipe.transforms.functional.inputs import per_channel
from pixelpipe.transforms.scripting import Picture, is_scripting


def value_bits(dtype: torch.dtype) -> int:
    """The bits below the sign of an integer type, and 0 for a float."""
    kinds = [torch.uint8, torch.int8, torch.int16, torch.uint16, torch.int32, torch.uint32, torch.int64, torch.bool]
    for kind, bits in zip(kinds, [8, 7, 15, 16, 31, 32, 63, 1]):  # noqa: B905 (TorchScript has no strict zip)
        if dtype == kind:
            return bits
    return 0


def white(dtype: torch.dtype) -> float:
    return max(2.0 ** value_bits(dtype) - 1, 1.0)


def as_float(image: Tensor) -> Tensor:
    """The same values, in a type precise enough to compute in."""
    return image if image.dtype == torch.float64 else image.float()


def as_signed(image: Tensor) -> Tensor:
    """uint16 and uint32 as signed integers with the same bits, since torch 2.6 can neither flip nor choose them."""
    bits = value_bits(image.dtype)
    return same_bits_as(image, torch.int16 if bits == 16 else torch.int32) if bits in [16, 32] else image


def same_bits_as(image: Tensor, dtype: torch.dtype) -> Tensor:
    """As another integer type of its width. Only a graph needs a copy for that."""
    if not is_scripting():  # noqa: SIM102 (TorchScript skips only such a branch)
        if image.dtype != dtype and not (torch.compiler.is_compiling() or torch._C._get_tracing_state()):
            return image.view(dtype)
    return image.to(dtype)


def chosen(mask: Tensor, image: Tensor, otherwise: Tensor) -> Tensor:
    """`torch.where` for images of any one type."""
    return torch.where(mask, as_signed(image), as_signed(otherwise)).to(image.dtype)


def check_range(step: str, image: Picture) -> None:
    """Refuses floats that are on another scale than 0 to 1. Noise and bicubic resizes overshoot by far less.

    It does not look at an image on a GPU, since that would wait for the device.
    """
    if torch.compiler.is_compiling() or not isinstance(image, Tensor):
        return
    if image.is_floating_point() and image.is_cpu and image.numel() > 0:
        low, high = float(image.detach().min()), float(image.detach().max())
        if (low < -0.5 or high > 1.5) and float((image - image.clamp(0, 1)).detach().abs().mean()) > 0.15:
            raise PipelineError(
                f"{step} takes floats from 0 to 1, but this image's run from {low} to {high}, and would be cut off: "
                "bring them to that range first, as ToDtype(torch.float32, scale=True) does, and put Normalize last"
            )


def clamped_like(values: Tensor, image: Tensor) -> Tensor:
    """`values` between black and white, in the image's type. Fractions are cut off."""
    return values.clamp(0, white(image.dtype)).to(image.dtype)


def rounded_like(values: Tensor, image: Tensor) -> Tensor:
    if image.is_floating_point():
        return values.to(image.dtype)
    bits = value_bits(image.dtype)
    if bits > 32 or bits == 1:
        return values.round().to(image.dtype)
    # Bicubic weights overshoot, and an integer would wrap around.
    top = white(image.dtype)
    exact = values.double() if bits > 24 else values
    return exact.round().clamp(-top - 1 if bits % 8 != 0 else 0.0, top).to(image.dtype)


def channel_values(name: str, values: list[float], image: Tensor) -> Tensor:
    """`values` as C×1×1, or 1×1 if there is one, in the image's type."""
    # Filled in place, since a copy from the host would make a GPU wait.
    dtype = torch.float64 if image.dtype == torch.float64 else torch.float32
    planes = [torch.full([1, 1], value, dtype=dtype, device=image.device) for value in values]
    if len(values) == 1:
        return planes[0].to(image.dtype)
    per_channel(name, values, image.shape[-3])
    return torch.stack(planes).to(image.dtype)
