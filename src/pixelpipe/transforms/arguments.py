"""Checks of constructors' arguments. Each returns the one plain type that TorchScript can hold."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")
Fill: TypeAlias = float | Sequence[float] | Mapping[Any, float | Sequence[float] | None] | None


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(f"{name} must be a number, but is {value!r}")
    if not (low <= float(value) <= high and math.isfinite(value)):
        limits = f"between {low} and {high}" if high < math.inf else f"at least {low}" if low > -math.inf else "finite"
        raise ValueError(f"{name} must be {limits}, but is {value!r}")
    return float(value)


def positive(name: str, value: object) -> float:
    if (checked := number(name, value)) <= 0:
        raise ValueError(f"{name} must be above 0, but is {value!r}")
    return checked


def integer(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> int:
    if not (checked := number(name, value, low, high)).is_integer():
        raise TypeError(f"{name} must be a whole number, but is {value!r}")
    return int(checked)


def probability(value: object) -> float:
    return number("p", value, 0, 1)


def several(name: str, value: object, lengths: Sequence[int] | None = None) -> list[object]:
    """The items of a sequence, array or tensor, or a lone value as a list of one."""
    value = value.tolist() if hasattr(value, "tolist") else value
    items = list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    if not items or (lengths is not None and len(items) not in lengths):
        count = " or ".join(map(str, lengths)) if lengths else "at least 1"
        raise ValueError(f"{name} must have {count} values, but is {value!r}")
    return items


def floats(
    name: str, value: object, lengths: Sequence[int] | None = None, low: float = -math.inf, high: float = math.inf
) -> list[float]:
    return [number(name, item, low, high) for item in several(name, value, lengths)]


def integers(name: str, value: object, lengths: Sequence[int] | None = None, low: float = -math.inf) -> list[int]:
    return [integer(name, item, low) for item in several(name, value, lengths)]


def two(name: str, value: object) -> list[object]:
    """Two values, where one stands for both."""
    return (several(name, value, (1, 2)) * 2)[:2]


def size(value: object, name: str = "size") -> list[int]:
    return integers(name, two(name, value), low=1)


def bounds(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> list[float]:
    pair = floats(name, value, (2,), low, high)
    if pair[0] > pair[1]:
        raise ValueError(f"{name} is {value!r}, but the lower bound must come first")
    return pair


def positive_bounds(name: str, value: object) -> list[float]:
    return [positive(name, item) for item in bounds(name, value)]


def angles(name: str, value: object) -> list[float]:
    """Bounds, where a lone number d means (-d, d)."""
    items = several(name, value, (1, 2))
    return bounds(name, items) if len(items) == 2 else [sign * number(name, items[0], 0) for sign in (-1, 1)]


def choice(name: str, value: _Item, allowed: Sequence[object]) -> _Item:
    if value not in allowed:
        raise ValueError(f"{name} is {value!r}, but must be one of {', '.join(map(repr, allowed))}")
    return value


def by_kind(name: str, values: Mapping[_Key, _Item]) -> tuple[_Item | None, _Item | None]:
    """The image's and the segmentation's entries in a dict keyed by field, or by torchvision's types."""
    named = {getattr(key, "__name__", key): value for key, value in values.items()}
    image_keys, mask_keys = ("image", "Image", "Tensor", "others"), ("segmentation", "Mask", "others")
    for key in named:
        choice(f"a key of {name}", key, (*image_keys, *mask_keys[:2], "BoundingBoxes", "KeyPoints", "Video"))
    image, mask = (next((named[key] for key in keys if key in named), None) for keys in (image_keys, mask_keys))
    return image, mask


def fill(value: Fill) -> tuple[list[float] | None, float]:
    """The fill of the image, and that of the segmentation."""
    image, mask = by_kind("fill", value) if isinstance(value, Mapping) else (value, None)
    mask_fill = 0.0 if mask is None else floats("the segmentation's fill", mask, (1,))[0]
    return None if image is None else floats("fill", image), mask_fill
