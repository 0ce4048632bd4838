"""Decodes all of a file with `bits=None`: the samples and bands that it holds, in their own type."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from PIL import Image, ImageFile, TiffImagePlugin

from pixelpipe.formats.npy import read_npy
from pixelpipe.image import depth_loss, png, tiff
from pixelpipe.image.errors import DecodeError, blaming
from pixelpipe.image.identify import check_length
from pixelpipe.image.options import CHANNELS, DecodeOptions, check_samples
from pixelpipe.image.pillow import PillowImage, stored_mode
from pixelpipe.types import Array

_GREY_WEIGHTS = np.array([0.299, 0.587, 0.114])


class _Header(NamedTuple):
    """`load` gives an array of this `shape`, which is C×H×W, and not yet upright."""

    shape: tuple[int, int, int]
    dtype: DTypeLike
    load: Callable[[], Array]
    format: str
    orientation: int = 1


class StoredImage:
    """Like a `PillowImage`, for a file that no native codec takes and that cannot be read by region."""

    def __init__(self, data: bytes, name: str, options: DecodeOptions) -> None:
        with blaming(name):
            header = _tiff(data, name) if tiff.is_tiff(data) else _with_pillow(data, name, options)
            self.dtype = np.dtype(np.dtype(header.dtype).newbyteorder("=").str)
            check_type(self.dtype)
            check_color(header.shape[0], options.color)
        self.name, self.format, self.orientation = name, header.format, header.orientation
        self.channels = CHANNELS[options.color] or header.shape[0]
        self.height, self.width = header.shape[1:] if self.orientation < 5 else header.shape[:0:-1]
        self._header, self._color = header, options.color

    def planes(self, shrink: int) -> tuple[Array, int]:
        with blaming(self.name):
            planes = self._header.load()
            if planes.shape != self._header.shape:
                raise ValueError(f"its header says {self._header.shape} samples, but it holds {planes.shape}")
            planes = np.require(planes, self.dtype, ["A"])
            return planes if self._color is None else in_color(planes, self._color), 1


def from_pil(image: Image.Image, color: str | None) -> Array:
    values = np.asarray(image if image.mode[0] in "IF" else image.convert(stored_mode(image)))
    return finished(_bands_first(values), color)


def as_image(array: Array, color: str | None) -> Array:
    """An H×W, H×W×C or C×H×W array as a new C×H×W one."""
    return finished(array if has_bands_first(array.shape) else _bands_first(array), color)


def has_bands_first(shape: Sequence[int]) -> bool:
    """The bands are the shorter end, unless both ends are long and only one of them makes a square with the middle."""
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(f"an image is H×W, H×W×C or C×H×W, but this array's shape is {shape}")
    first, middle, last = (*shape, 1)[:3]
    if min(first, last) > 4 and (first == middle) != (middle == last):
        return middle == last
    return first < last


def read_array(data: bytes, name: str) -> Array:
    with blaming(name):
        return read_npy(data)


def _bands_first(values: Array) -> Array:
    return np.atleast_3d(values).transpose(2, 0, 1)


def _header(opened: PillowImage, bands: int, dtype: DTypeLike, load: Callable[[], Array]) -> _Header:
    """`load` gives H×W or H×W×C."""
    shape = bands, opened.image.height, opened.image.width
    return _Header(shape, dtype, lambda: _bands_first(load()), opened.format, opened.orientation)


def _in_8_bits(opened: PillowImage) -> _Header:
    return _header(opened, opened.channels, np.uint8, lambda: np.asarray(opened.converted(opened.mode)))


def _by_tifffile(data: bytes) -> _Header:
    shape, dtype, orientation = tiff.describe_samples(data)
    return _Header(shape, dtype, lambda: tiff.samples(data)[0], "TIFF", orientation)


def _tiff(data: bytes, name: str) -> _Header:
    """Pillow reads what it keeps whole, since it knows more compressions than tifffile alone does."""
    try:
        opened = PillowImage(data, name, None, False)
    except DecodeError:
        if tiff.describe(data) is None:
            raise
        return _by_tifffile(data)
    assert isinstance(opened.image, TiffImagePlugin.TiffImageFile)
    tags, mode = opened.image.tag_v2, opened.image.mode
    if not tiff.is_plain(tags):
        return _in_8_bits(opened)
    form = tiff.bits_of(tags), max(tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,)))
    whole = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) == Image.getmodebands(mode) and not tiff.is_stack(data, tags)
    if whole and form == (8, 1):
        return _in_8_bits(opened)
    dtype = {(12, 1): np.uint16, (16, 1): np.uint16, (16, 2): np.int16, (32, 2): np.int32, (32, 3): np.float32}
    if whole and mode[0] in "IF" and form in dtype and data.startswith(b"II"):
        return _header(opened, 1, dtype[form], lambda: np.asarray(opened.load()))
    return _by_tifffile(data)


def _with_pillow(data: bytes, name: str, options: DecodeOptions) -> _Header:
    opened = PillowImage(data, name, options.color, options.exif)
    image = opened.image
    check_length(image, len(data))
    bits = depth_loss.stored_bits(data, image)
    if image.format == "PNG" and bits == 16:
        key = image.info.get("transparency") if options.color == "RGBA" else None
        bands = png.deep_channels(data) + (key is not None)
        return _header(opened, bands, np.uint16, lambda: _deep_png(opened, key))
    if image.format == "PPM" and (deep := _deep_netpbm(data, opened)) is not None:
        return _header(opened, deep.shape[2], np.uint16, lambda: deep)
    if image.mode[0] in "IF":
        dtype = {"I": np.int32, "F": np.float32}.get(image.mode, np.uint16)
        if image.format == "JPEG2000" and bits < 16:  # which Pillow scales up
            return _header(opened, 1, dtype, lambda: np.asarray(opened.load()) >> (16 - bits))
        return _header(opened, 1, dtype, lambda: np.asarray(opened.load()))
    if bits > 8:
        raise ValueError(f"{image.format} files of {bits}-bit colour can be decoded only to 8 bits; pass bits=8")
    return _in_8_bits(opened)


def _deep_png(opened: PillowImage, clear: object) -> Array:
    """A 16-bit PNG's samples as H×W×C, with alpha added if a colour is to be `clear`."""
    if not ImageFile.LOAD_TRUNCATED_IMAGES:
        png.check_stream(opened.data, opened.height * opened.width)
    values = png.deep_samples(opened.data)
    return values if clear is None else np.dstack([values, (values != clear).any(2) * np.uint16(65535)])


def _deep_netpbm(data: bytes, opened: PillowImage) -> Array | None:
    """The samples of a binary PGM or PPM of over 8 bits, which Pillow would stretch to its own range."""
    decoder, _, offset, layout = opened.image.tile[0]
    if layout != "I;16B" and not (decoder == "ppm" and isinstance(layout, tuple) and layout[-1] > 255):
        return None
    shape = opened.height, opened.width, len(opened.image.getbands())
    return np.frombuffer(data, ">u2", math.prod(shape), offset).reshape(shape)


def check_type(dtype: np.dtype[np.generic]) -> None:
    if dtype.kind not in "biuf" or dtype.itemsize > 8:
        raise ValueError(f"an image holds integers or floats, but this one holds {dtype}")


def check_color(bands: int, color: str | None) -> None:
    if color is not None and bands > 4:
        raise ValueError(f"it has {bands} bands, which make no {color} image; leave color= out to keep them all")


def finished(planes: Array, color: str | None) -> Array:
    """A checked, contiguous copy of a C×H×W array, in a colour or else with all its bands."""
    check_type(planes.dtype)
    check_color(len(planes), color)
    check_samples(planes.shape[1], planes.shape[2], planes.size)
    planes = planes if color is None else in_color(planes, color)
    return np.array(planes, planes.dtype.newbyteorder("="), order="C")


def in_color(planes: Array, color: str) -> Array:
    """Converts C×H×W of up to four bands to "L", "RGB" or "RGBA", in its own type."""
    levels, alpha = np.split(planes, [3 if len(planes) > 2 else 1])
    if color == "L":
        grey = levels if len(levels) == 1 else np.tensordot(_GREY_WEIGHTS, levels, 1)[None]
        return (grey if planes.dtype.kind == "f" else np.rint(grey)).astype(planes.dtype)
    levels = np.broadcast_to(levels, (3, *planes.shape[1:]))
    if color == "RGB":
        return levels
    opaque = np.iinfo(planes.dtype).max if planes.dtype.kind in "iu" else 1
    return np.concatenate([levels, alpha if len(alpha) else np.full_like(levels[:1], opaque)])
