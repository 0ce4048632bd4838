"""The options of decoding, and the limits on an image's size."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Literal, TypeAlias

Bits: TypeAlias = int | Literal["auto"] | None  # the `bits` argument

DEPTH, BANDS = "depth", "bands"  # what an image can lose in 8-bit colour
CHANNELS = {"RGB": 3, "L": 1, "RGBA": 4, None: 0}
DEFAULT_MAX_PIXELS = 500_000_000
# The native core counts the pixels of a plane in 31 bits.
_MOST_PIXELS, _LONGEST_SIDE = 2_000_000_000, 1 << 24


@dataclass(frozen=True)
class DecodeOptions:
    """`color` is "RGB", "L", "RGBA" or None (as stored), `exif` turns images upright, and `draft` lets a JPEG be
    decoded at 1/2, 1/4 or 1/8 of its size when the resize that follows needs no more. `bits` is 8, or None for the
    samples and bands that the file stores."""

    color: str | None = "RGB"
    exif: bool = True
    draft: bool = False
    bits: int | None = 8
    clip: bool = False  # whether deep grey is clipped to 255, as torchvision's datasets do, rather than scaled
    keeps: frozenset[str] = frozenset()  # of `DEPTH` and `BANDS`: a file that would lose one is an error

    def __post_init__(self) -> None:
        if self.color not in tuple(CHANNELS):
            raise ValueError(f"color={self.color!r} is not known: use 'RGB', 'L' (grey), 'RGBA' or None (as stored)")
        if self.bits not in (8, None):
            raise ValueError(f"bits={self.bits!r} is not known: use 8, or None for the samples as they are stored")


def decode_options(color: str | None, exif: bool, draft: bool, bits: Bits) -> DecodeOptions:
    """Makes options of the user's arguments. "auto" is 8-bit RGB, for as long as that keeps what a file holds."""
    if bits != "auto":
        return DecodeOptions(color if color != "auto" else "RGB" if bits else None, exif, draft, bits)
    keeps = frozenset([DEPTH, BANDS] if color in ("auto", None) else [DEPTH])
    return DecodeOptions("RGB" if color == "auto" else color, exif, draft, keeps=keeps)


def max_pixels() -> int:
    """The number of pixels above which an image is refused."""
    text = os.environ.get("PIXELPIPE_MAX_PIXELS")
    if not text:
        return DEFAULT_MAX_PIXELS
    try:
        limit = int(float(text))
    except (ValueError, OverflowError):
        limit = 0
    if limit < 1:
        raise ValueError(f"PIXELPIPE_MAX_PIXELS={text!r} is not a number of pixels: set it to one such as 1000000000")
    return min(limit, _MOST_PIXELS)


def check_pixels(height: int, width: int, limit: int) -> None:
    if height * width > limit:
        fix = "cut it into tiles" if height * width > _MOST_PIXELS else "if that is right, raise PIXELPIPE_MAX_PIXELS"
        raise ValueError(f"it is {width}×{height} pixels, over the limit of {limit:,}; {fix}")
    check_sides(height, width)


def check_sides(height: int, width: int) -> None:
    if max(height, width) > _LONGEST_SIDE:
        raise ValueError(f"it is {width}×{height} pixels, and no side can be over {_LONGEST_SIDE:,}; cut it into tiles")


def check_samples(height: int, width: int, count: int) -> None:
    """An image of many bands may hold as many samples as the largest RGBA image does."""
    limit = max_pixels()
    check_pixels(height, width, limit)
    if count > 4 * limit:
        raise ValueError(
            f"its bands hold {count:,} samples, over the limit of {4 * limit:,}; "
            "if that is right, raise PIXELPIPE_MAX_PIXELS"
        )
