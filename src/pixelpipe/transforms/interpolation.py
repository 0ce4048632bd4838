"""Ways of resampling, under every name that users have for them."""

from enum import Enum

import torch

from pixelpipe.transforms.aliases import Mode


class InterpolationMode(str, Enum):
    """`BOX` and `HAMMING` are for PIL images only."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


PIL_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # in the order of Pillow's constants


def mode_name(mode: Mode, warp: bool = False) -> str:
    """The name of our mode, torchvision's or Pillow's. A `warp` allows fewer than a resize."""
    if not torch.jit.is_scripting():
        mode = mode.value if isinstance(mode, Enum) else mode
        mode = PIL_FILTERS[mode] if isinstance(mode, int) and 0 <= mode < len(PIL_FILTERS) else mode
    allowed = ["nearest", "nearest-exact", "bilinear", "bicubic"]
    if not warp:
        allowed += ["box", "hamming", "lanczos"]
    if mode not in allowed:
        raise ValueError(f"interpolation is {mode}, but must be an InterpolationMode or one of {', '.join(allowed)}")
    return "nearest" if warp and mode == "nearest-exact" else str(mode)
