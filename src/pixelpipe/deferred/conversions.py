"""The transforms that end a `Compose` by making a tensor, as one table of 256 values for each channel.

The table is what those very transforms make of an image that has every level. Checked on torchvision 0.29 and timm 1.0.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pixelpipe.deferred.checks import as_image, probe_image, real_core
from pixelpipe.deferred.nodes import BANDS, Node
from pixelpipe.deferred.session import outside_the_fetch

Transform = Callable[..., Any]

_V1, _V2, _TIMM = "torchvision.transforms.transforms", "torchvision.transforms.v2", "timm.data.transforms"
# For each exact class: whether it takes a Pillow image, and the attributes that decide what it does.
_CLASSES = {
    f"{_V1}.ToTensor": (True, ()),
    f"{_V1}.PILToTensor": (True, ()),
    f"{_V1}.ConvertImageDtype": (False, ("dtype",)),
    f"{_V1}.Normalize": (False, ("mean", "std")),
    f"{_V2}._deprecated.ToTensor": (True, ()),
    f"{_V2}._type_conversion.PILToTensor": (True, ()),
    f"{_V2}._type_conversion.ToImage": (True, ()),
    f"{_V2}._type_conversion.ToPureTensor": (False, ()),
    f"{_V2}._misc.ConvertImageDtype": (False, ("dtype",)),
    f"{_V2}._misc.ToDtype": (False, ("dtype", "scale")),
    f"{_V2}._misc.Normalize": (False, ("mean", "std")),
    f"{_TIMM}.MaybeToTensor": (True, ()),
    f"{_TIMM}.MaybePILToTensor": (True, ()),
}
_FUNCTIONS = ("to_tensor", "pil_to_tensor", "convert_image_dtype", "normalize")
KEPT_CONVERSIONS = 64


@dataclass(frozen=True, eq=False)
class Conversion:
    """A run of transforms from an image to a tensor, such as `ToTensor` and `Normalize`."""

    tables: NDArray[np.float32] | None  # C×256, or None if the levels stay as they are
    is_interleaved: bool  # in memory
    example: torch.Tensor  # of the result, for its class and type

    def strides(self, channels: int, height: int, width: int) -> tuple[int, int, int]:
        return (1, width * channels, channels) if self.is_interleaved else (height * width, width, 1)


@cache
def _role(kind: type) -> tuple[bool, tuple[str, ...]] | None:
    return _CLASSES.get(f"{kind.__module__}.{kind.__qualname__}")


def starts_conversion(transform: object) -> bool:
    return (role := _role(type(transform))) is not None and role[0]  # type: ignore[arg-type]


_conversions: dict[Hashable, Conversion | None] = {}


def conversion_of(transforms: Sequence[Transform], mode: str) -> tuple[Conversion | None, int]:
    """The conversion that the leading transforms amount to for this mode, and how many of them it replaces."""
    functions = vars(sys.modules["torchvision.transforms.functional"])  # which a script may replace
    key: list[object] = [mode, torch.get_default_dtype(), *map(functions.get, _FUNCTIONS)]
    count = 0
    for transform in transforms:
        role, state = _role(type(transform)), getattr(transform, "__dict__", {})  # type: ignore[arg-type]
        has_hooks = state.get("_forward_hooks") or state.get("_forward_pre_hooks") or "forward" in state
        if role is None or role[0] != (count == 0) or has_hooks:
            break
        settings = [_frozen(state.get(name)) for name in role[1]]
        if None in settings:
            break
        key += (type(transform), type(transform).__call__, getattr(type(transform), "forward", None), *settings)
        count += 1
    known = tuple(key)
    try:
        return _conversions[known], count
    except KeyError:
        if len(_conversions) >= KEPT_CONVERSIONS:
            _conversions.clear()
        with outside_the_fetch():
            conversion = _conversions[known] = _tabulate(transforms[:count], mode) if count else None
        return conversion, count


def _frozen(setting: object) -> Hashable | None:
    """A setting as a key. None unless it is a dtype, a number, or a number for each channel."""
    if type(setting) in (torch.Tensor, np.ndarray) and not getattr(setting, "requires_grad", False):
        setting = setting.tolist()  # type: ignore[attr-defined]
    if isinstance(setting, list | tuple):
        return tuple(setting) if all(isinstance(value, float | int) for value in setting) else None
    return setting if isinstance(setting, torch.dtype | float | int) else None


def _tabulate(transforms: Sequence[Transform], mode: str) -> Conversion | None:
    def made_of(node: Node) -> torch.Tensor:
        result = as_image(real_core(node, node.render()))
        for transform in transforms:
            result = transform(result)
        assert isinstance(result, torch.Tensor)
        return result

    ramp = np.broadcast_to(np.arange(256, dtype=np.uint8), (BANDS[mode], 2, 256)).copy()
    noise = probe_image(mode)[0]
    try:
        example, checked = made_of(Node.of_planes(mode, ramp)), made_of(noise)
    except Exception:  # they will raise it again, of the user's image
        return None
    if example.shape != ramp.shape or example.dtype not in (torch.uint8, torch.float32) or not example.is_cpu:
        return None
    tables = example.as_subclass(torch.Tensor)[:, 0].contiguous().numpy()
    levels = noise.render()
    expected = np.stack([table[plane] for table, plane in zip(tables, levels, strict=True)])
    is_plain = example.dtype is torch.uint8
    if expected.tobytes() != checked.numpy().tobytes() or (is_plain and not np.array_equal(expected, levels)):
        return None
    conversions = (Conversion(None if is_plain else tables, interleaved, example) for interleaved in (False, True))
    return next(
        (conversion for conversion in conversions if conversion.strides(*checked.shape) == checked.stride()), None
    )
