"""Reduces deep samples to 8 bits, and notices when 8-bit colour keeps little of what a file holds."""

from __future__ import annotations

from collections.abc import Container

import numpy as np
from PIL import Image, TiffImagePlugin

from pixelpipe.image import png, tiff
from pixelpipe.image.errors import NeedsFullDepthError
from pixelpipe.image.identify import AS_STORED
from pixelpipe.image.options import BANDS, DEPTH
from pixelpipe.types import Array

DEEP_MODES = frozenset({"I;16", "I;16L", "I;16B", "I;16N", "I", "F"})
# A deep image that stays below this level may hold fewer bits than its file has room for: 14 of 16, or less.
_DIM = 64
_KEEP = "pass bits=None to keep it as it is stored"


def stored_bits(data: bytes, image: Image.Image) -> int:
    """How many bits a sample has in the file, whatever Pillow makes of it."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return tiff.bits_of(image.tag_v2)
    if image.format == "PNG":
        return 16 if png.is_deep(data) else 8
    if image.format == "JPEG2000" and (size := data.find(b"\xff\x4f\xff\x51")) >= 0:
        return (data[size + 42] & 127) + 1
    if image.format in ("AVIF", "HEIF") and (depths := data.find(b"pixi", 0, 1 << 12)) >= 0:
        return data[depths + 9]
    return {"I": 16, "F": 32}.get(image.mode[0], 8)


def in_8_bits(data: bytes, image: Image.Image) -> tuple[Image.Image, bool]:
    """A loaded image with the top 8 bits of its samples, and whether the file says that fewer than 16 are in use."""
    if stored_bits(data, image) <= 8 and image.mode not in DEEP_MODES:
        return image, False
    is_tiff = isinstance(image, TiffImagePlugin.TiffImageFile)
    tags = image.tag_v2 if isinstance(image, TiffImagePlugin.TiffImageFile) else {}
    bits = tiff.declared_bits(tags) if is_tiff else png.declared_bits(data) if image.format == "PNG" else 16
    if image.mode in DEEP_MODES:
        values = np.asarray(image)
    elif bits < 16 and image.mode.startswith("RGB"):
        stored = deep_colours(data)
        values = stored if stored.shape[2] == 3 else stored[..., 0]
    else:
        return image, False
    if bits < 16 and not (values.max() < 1 << bits and (is_tiff or png.is_unscaled(values, bits))):
        bits = 16
    levels = top_bits(values, bits)
    reduced = Image.fromarray(255 - levels if tiff.is_white_at_zero(tags) else levels)
    if image.mode.endswith("A"):
        reduced = reduced.convert(image.mode)
        reduced.putalpha(image.getchannel("A"))
    return reduced, bits < 16


def top_bits(values: Array, bits: int = 16) -> Array:
    """Reduces samples to 8 bits, as Pillow does 16-bit colour; it would clip deep grey. Floats run from 0 to 1."""
    is_float = values.dtype.kind == "f"
    top = 1 if is_float else 65535
    if not (values.min() >= 0 and values.max() <= top):
        raise NeedsFullDepthError(
            f"its values run from {values.min()} to {values.max()}, outside 0 to {top}, so their scale is not known; "
            + AS_STORED
        )
    levels: Array = np.rint(values * 255) if is_float else values >> (bits - 8)
    return levels.astype(np.uint8)


def find_loss(data: bytes, image: Image.Image, levels: Image.Image, mode: str, kinds: Container[str]) -> str | None:
    """Describes any loss of these kinds, and its remedy. `levels` is `image` in 8 bits, and is to become `mode`."""
    if BANDS in kinds and (bands := _lost_bands(data, image, mode)):
        return f'{bands}; {_KEEP}, or color="RGB" to leave the rest out'
    if DEPTH in kinds and (bits := stored_bits(data, image)) > 8 and is_dim(data, image, levels):
        low, high = _extremes(levels)
        return (
            f"its {bits}-bit values use little of their range, and would become {low} to {high} in 8 bits; "
            f"{_KEEP}, or bits=8 if it is meant to be so flat"
        )
    return None


def _lost_bands(data: bytes, image: Image.Image, mode: str) -> str | None:
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return None
    if tiff.is_stack(data, image.tag_v2):
        return "it has several grey pages of one size, which may be bands, and colour holds only the first"
    bands, kept = image.tag_v2.get(TiffImagePlugin.SAMPLESPERPIXEL, 1), len(image.getbands())
    # Infrared is often marked as alpha. True alpha is mostly clear or opaque.
    premultiplied = 1 in image.tag_v2.get(TiffImagePlugin.EXTRASAMPLES, ())
    if image.mode.endswith("A") and not mode.endswith("A") and not premultiplied:
        counts = image.getchannel("A").histogram()
        if 2 * (counts[0] + counts[255]) < sum(counts):
            kept -= 1
    return f"it has {bands} bands, and only {kept} can be kept as colour" if kept < bands else None


def is_dim(data: bytes, image: Image.Image, levels: Image.Image) -> bool:
    """Whether the values of a deep image are all small, and not all 0."""
    low, high = _extremes(levels)
    is_inverted = isinstance(image, TiffImagePlugin.TiffImageFile) and tiff.is_white_at_zero(image.tag_v2)
    top = 255 - low if is_inverted else high
    return top < _DIM and not (top == 0 and is_blank(data, image))


def _extremes(levels: Image.Image) -> tuple[int, int]:
    colours = _without_alpha(np.atleast_3d(np.asarray(levels)))
    return int(colours.min()), int(colours.max())


def is_blank(data: bytes, image: Image.Image) -> bool:
    """Whether a deep image's values are all 0, in their low bits too."""
    if image.mode in DEEP_MODES:
        return not np.asarray(image).any()
    if _extremes(image)[1]:
        return False
    return image.format not in ("PNG", "TIFF") or not deep_colours(data).any()


def deep_colours(data: bytes) -> Array:
    """H×W×1 or H×W×3: the samples of a deep PNG or TIFF in colour or with alpha, of which Pillow keeps one byte."""
    return _without_alpha(
        tiff.upright_samples(data).transpose(1, 2, 0) if tiff.is_tiff(data) else png.deep_samples(data)
    )


def _without_alpha(values: Array) -> Array:
    return values[..., : 3 if values.shape[2] > 2 else 1]
