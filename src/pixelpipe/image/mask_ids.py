"""The class ids of a mask. The native core moves bytes, so it holds wider ids as a plane for each byte."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixelpipe.image import depth_loss, png
from pixelpipe.image.errors import UnclearImageError, blaming, unclear
from pixelpipe.image.pillow import PillowImage
from pixelpipe.types import Array


class OpenedMask(PillowImage):
    """A mask that Pillow decodes and checks: any file whose values the native codecs cannot take for class ids."""

    def __init__(self, data: bytes, name: str, exif: bool) -> None:
        super().__init__(data, name, None, exif)
        self.channels = 4 if self.image.mode == "I" else 2 if self.image.mode.startswith("I;16") else 1

    def planes(self, shrink: int) -> tuple[NDArray[np.uint8], int]:
        return split(self.ids(), self.channels), 1

    def ids(self) -> Array:
        image = self.load()
        if is_lossy(image, self.data):
            raise lossy_error(self.name, str(image.format))
        check_depth(image, self.data, self.name)
        return stored_ids(image, self.name)


def lossy_error(name: str, kind: str) -> UnclearImageError:
    return unclear(
        name,
        f"this mask has lossy {kind} compression, whose noise would be read as classes; list its true "
        "values, as in palette=[0, 255], and each pixel takes the nearest",
    )


def is_lossy(image: Image.Image, data: bytes) -> bool:
    if image.format == "WEBP":  # the kind of its first chunk of pixels says
        at = 12
        while (kind := data[at : at + 4]) not in (b"VP8 ", b"VP8L", b""):
            at += 8 + (int.from_bytes(data[at + 4 : at + 8], "little") + 1 & ~1)
        return kind == b"VP8 "
    return image.format in ("JPEG", "MPO", "AVIF", "HEIF") or "jpeg" in str(image.info.get("compression"))


def stored_ids(image: Image.Image, name: str) -> Array:
    """The H×W integers in a loaded image: a palette's indices, never its colours."""
    values = np.asarray(image)
    if image.mode in ("LA", "PA") or (image.mode.startswith("RGB") and (values[..., 1:3] == values[..., :1]).all()):
        if image.mode.endswith("A"):
            check_alpha(values[..., 0], values[..., -1], name)
        values = values[..., 0]
    if values.ndim == 3 or image.mode == "F":
        raise unclear(
            name,
            f"a mask holds one integer per pixel, but its mode is {image.mode}; map its colours to classes with "
            "palette=",
        )
    return (values != 0).view(np.uint8) if image.mode == "1" else values  # Pillow's booleans hold 255


def check_depth(image: Image.Image, data: bytes, name: str) -> None:
    """Refuses a 16-bit mask in colour or with alpha whose ids or colours need their low bytes, which Pillow drops."""
    if image.format not in ("PNG", "TIFF") or not image.mode.startswith("RGB"):
        return
    with blaming(name):
        if depth_loss.stored_bits(data, image) > 8 and png.is_unscaled(depth_loss.deep_colours(data), 8):
            cause = "a mask's 16-bit values can be read only from one grey channel"
            raise unclear(name, f"{cause}; save it in that way, or with 8 bits")


def check_alpha(values: Array, alpha: Array, name: str) -> None:
    """Refuses a mask in which only alpha tells some pixels from others."""
    if (low := alpha.min()) == (high := alpha.max()):
        return
    if np.isin(np.unique(values[alpha == low]), values[alpha == high]).any():
        raise unclear(
            name,
            "part of this mask's shape is in its alpha alone; give its colours with their alpha, as in "
            "palette=[(0, 0, 0, 0), (0, 0, 0, 255)] for black paint on a clear layer",
        )


def is_smoothed(values: Array) -> bool:
    """Whether an H×W mask's edges fade through values of their own, as a soft brush or a smooth resize leaves them."""
    if values.dtype.kind != "u" or values.itemsize > 2 or min(values.shape) < 3:
        return False
    present = np.flatnonzero(np.bincount(values.ravel()))
    if len(present) < 5:
        return False
    height, width = values.shape
    middle = values[1:-1, 1:-1]
    around = [values[y : height - 2 + y, x : width - 2 + x] for y in range(3) for x in range(3)]
    low, high = np.minimum.reduce(around), np.maximum.reduce(around)
    # A class fills a 3×3 patch somewhere. The values in between the classes never do.
    is_class = np.bincount(middle[low == high], minlength=present[-1] + 1) > 0
    if not is_class.any():
        return False
    is_class[present[[0, -1]]] = True
    blends, of_class = present[~is_class[present]], is_class[middle]
    count = np.count_nonzero(~of_class)
    on_slopes = np.count_nonzero(~of_class & (low < middle) & (middle < high))
    sharp = np.count_nonzero(of_class[1:] & of_class[:-1] & (middle[1:] != middle[:-1]))
    if len(blends) < max(3, int(is_class.sum())) or 2 * on_slopes <= count or 4 * sharp >= count:
        return False
    # Thin layers, numbered in their order, are slopes too. But they are unbroken lines.
    in_lines = np.count_nonzero(sum(other[~of_class] == middle[~of_class] for other in around) > 2)
    return bool(len(present) <= present[-1] - present[0] or 2 * in_lines < count)


def split(ids: Array, size: int) -> NDArray[np.uint8]:
    """H×W ids as `size`×H×W bytes, the highest first."""
    return ids.astype(f">u{size}")[..., None].view(np.uint8).transpose(2, 0, 1)


def joined(planes: NDArray[np.uint8]) -> Array:
    """…×B×H×W bytes, the highest first, as …×H×W ids: uint8 if B is 1, and otherwise int32."""
    first, *rest = np.moveaxis(planes, -3, 0)
    ids: Array = first.astype(np.int32) if rest else first
    for plane in rest:
        ids <<= 8
        ids |= plane
    return ids
