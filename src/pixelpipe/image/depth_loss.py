"""Notices when 8-bit colour keeps little of what a file holds."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from PIL import Image, TiffImagePlugin

from pixelpipe.image import png, tiff
from pixelpipe.storage.terminal import warn

# A deep image that stays below this level is taken to hold fewer bits than its file has room for: 14 of 16, or less.
_DIM = 64


class Loss(NamedTuple):
    kind: str
    cause: str

    def __str__(self) -> str:
        return f"{self.cause}; .decode(bits=None) keeps the samples and bands as they are stored"


def warn_once(name: str, loss: Loss, warned: set[str]) -> None:
    """Once for each kind of loss, since a dataset's files are mostly alike."""
    if loss.kind not in warned:
        warned.add(loss.kind)
        warn(f"{name}: {loss}")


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


def find_loss(data: bytes, image: Image.Image, levels: Image.Image, mode: str) -> Loss | None:
    """`image` is as Pillow has loaded it, and `levels` is its 8-bit form, which is to become `mode`."""
    return _lost_bands(data, image, mode) or _lost_depth(data, image, levels)


def _lost_bands(data: bytes, image: Image.Image, mode: str) -> Loss | None:
    if not isinstance(image, TiffImagePlugin.TiffImageFile):
        return None
    if tiff.is_stack(data, image.tag_v2):
        return Loss("bands", "it has several grey pages of one size, which may be bands, and only the first is read")
    bands, kept = image.tag_v2.get(TiffImagePlugin.SAMPLESPERPIXEL, 1), len(image.getbands())
    # Infrared is often marked as alpha. True alpha is mostly clear or opaque.
    premultiplied = 1 in image.tag_v2.get(TiffImagePlugin.EXTRASAMPLES, ())
    if image.mode.endswith("A") and not mode.endswith("A") and not premultiplied:
        counts = image.getchannel("A").histogram()
        if 2 * (counts[0] + counts[255]) < sum(counts):
            kept -= 1
    return Loss("bands", f"it has {bands} bands, and only {kept} can be kept as colour") if kept < bands else None


def _lost_depth(data: bytes, image: Image.Image, levels: Image.Image) -> Loss | None:
    bits = stored_bits(data, image)
    if bits <= 8:
        return None
    top = int(np.atleast_3d(np.asarray(levels))[..., :3].max())
    if top >= _DIM or (top == 0 and _is_black(data, image)):
        return None
    return Loss("depth", f"its {bits}-bit values use little of their range, and become 0 to {top} in 8 bits")


def _is_black(data: bytes, image: Image.Image) -> bool:
    if image.format == "PNG":
        values = png.deep_samples(data)
        return not values[..., : 3 if values.shape[2] > 2 else 1].any()
    return len(image.getbands()) == 1 and not np.asarray(image).any()
