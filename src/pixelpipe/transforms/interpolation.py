"""Interpolation modes: ours, torchvision's and Pillow's."""

from enum import Enum
from typing import TYPE_CHECKING, TypeAlias

from PIL import Image

from pixelpipe.transforms.scripting import is_scripting


class InterpolationMode(str, Enum):
    """`BOX` and `HAMMING` are for PIL images only."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


if TYPE_CHECKING:
    Mode: TypeAlias = Enum | str | int  # an InterpolationMode of ours or torchvision's, its name, or a PIL constant
else:
    Mode = str | InterpolationMode

_PIL_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # in the order of Pillow's constants


def mode_name(mode: Mode, warp: bool = False) -> str:
    """The name of our mode, torchvision's or Pillow's. A `warp` allows fewer than a resize."""
    name = mode.value if isinstance(mode, InterpolationMode) else mode
    if not is_scripting():
        name = name.value if isinstance(name, Enum) else name
        name = _PIL_FILTERS[name] if isinstance(name, int) and 0 <= name < len(_PIL_FILTERS) else name
    allowed = ["nearest", "nearest-exact", "bilinear", "bicubic"]
    if not warp:
        allowed += ["box", "hamming", "lanczos"]
    if name not in allowed:
        raise ValueError(f"interpolation is {name}, but must be an InterpolationMode or one of {', '.join(allowed)}")
    return "nearest" if warp and name == "nearest-exact" else str(name)


def as_in_pillow(name: str) -> str:
    """The mode in which a tensor is warped as Pillow warps a PIL image, with its cubic and its sharp rim."""
    return f"pillow-{name}" if name in ("bilinear", "bicubic") else name


def pil_filter(name: str) -> Image.Resampling:
    return Image.Resampling(_PIL_FILTERS.index(name.removesuffix("-exact").removeprefix("pillow-")))
