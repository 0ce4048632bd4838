"""Decodes with `bits=None`: the samples and bands that a file holds, in their own type."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin

from pixelpipe.formats.npy import read_npy
from pixelpipe.image import depth_loss, png, tiff
from pixelpipe.image.errors import DecodeError, blaming
from pixelpipe.image.identify import NPY, check_length
from pixelpipe.image.options import DecodeOptions, check_samples
from pixelpipe.image.pillow import PillowImage, stored_mode
from pixelpipe.types import Array

_GREY_WEIGHTS = np.array([0.299, 0.587, 0.114])


def decode(data: bytes, name: str, options: DecodeOptions) -> Array:
    """A new C×H×W array, upright."""
    with blaming(name):
        if data.startswith(NPY):
            return as_image(read_npy(data), options.color)
        planes, orientation = _tiff(data, name) if tiff.is_tiff(data) else _with_pillow(data, name, options)
        return finished(tiff.upright(planes, orientation), options.color)


def from_pil(image: Image.Image, color: str | None) -> Array:
    values = np.asarray(image if image.mode[0] in "IF" else image.convert(stored_mode(image)))
    return finished(np.atleast_3d(values).transpose(2, 0, 1), color)


def as_image(array: Array, color: str | None) -> Array:
    """An H×W, H×W×C or C×H×W array as a new C×H×W one."""
    if array.ndim not in (2, 3) or array.size == 0:
        raise ValueError(f"an image is H×W, H×W×C or C×H×W, but this array's shape is {array.shape}")
    array = np.atleast_3d(array)
    return finished(array if _has_bands_first(*array.shape) else array.transpose(2, 0, 1), color)


def _has_bands_first(first: int, middle: int, last: int) -> bool:
    """The bands are the shorter end, unless both ends are long and only one of them makes a square with the middle."""
    if min(first, last) > 4 and (first == middle) != (middle == last):
        return middle == last
    return first < last


def read_array(data: bytes, name: str) -> Array:
    with blaming(name):
        return read_npy(data)


def _tiff(data: bytes, name: str) -> tuple[Array, int]:
    """Pillow reads what it keeps whole, since it knows more compressions than tifffile alone does."""
    try:
        opened = PillowImage(data, name, None, False)
    except DecodeError:
        if tiff.describe(data) is None:
            raise
        return tiff.samples(data)
    assert isinstance(opened.image, TiffImagePlugin.TiffImageFile)
    tags, mode = opened.image.tag_v2, opened.image.mode
    if not tiff.is_plain(tags):
        return _in_8_bits(opened), 1
    form = tiff.bits_of(tags), max(tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,)))
    whole = tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1) == Image.getmodebands(mode) and not tiff.is_stack(data, tags)
    if whole and form == (8, 1):
        return _in_8_bits(opened), 1
    dtype = {(12, 1): np.uint16, (16, 1): np.uint16, (16, 2): np.int16, (32, 2): np.int32, (32, 3): np.float32}
    if whole and mode[0] in "IF" and form in dtype and data.startswith(b"II"):
        return np.asarray(opened.load()).astype(dtype[form])[None], 1
    return tiff.samples(data)


def _with_pillow(data: bytes, name: str, options: DecodeOptions) -> tuple[Array, int]:
    opened = PillowImage(data, name, options.color, options.exif)
    image = opened.image
    check_length(image, len(data))
    bits = depth_loss.stored_bits(data, image)
    values: Array
    if image.format == "PNG" and bits == 16:
        values = png.deep_samples(data)
        if options.color == "RGBA" and "transparency" in image.info:
            values = np.dstack([values, (values != image.info["transparency"]).any(2) * np.uint16(65535)])
    elif image.format == "PPM" and (deep := _deep_netpbm(data, opened)) is not None:
        values = deep
    elif image.mode[0] in "IF":
        values = np.asarray(opened.load())
        values = values >> (16 - bits) if image.format == "JPEG2000" and bits < 16 else values  # Pillow scales it up
    else:
        if bits > 8:
            raise ValueError(f"{image.format} files of {bits}-bit colour can be decoded only to 8 bits; pass bits=8")
        return _in_8_bits(opened), opened.orientation
    return np.atleast_3d(values).transpose(2, 0, 1), opened.orientation


def _deep_netpbm(data: bytes, opened: PillowImage) -> Array | None:
    """The samples of a binary PGM or PPM of over 8 bits, which Pillow would stretch to its own range."""
    decoder, _, offset, layout = opened.image.tile[0]
    if layout != "I;16B" and not (decoder == "ppm" and isinstance(layout, tuple) and layout[-1] > 255):
        return None
    shape = opened.height, opened.width, len(opened.image.getbands())
    return np.frombuffer(data, ">u2", math.prod(shape), offset).reshape(shape)


def _in_8_bits(opened: PillowImage) -> NDArray[np.uint8]:
    return np.atleast_3d(np.asarray(opened.converted(opened.mode))).transpose(2, 0, 1)


def finished(planes: Array, color: str | None) -> Array:
    """A checked, contiguous copy of a C×H×W array, in a colour or else with all its bands."""
    if planes.dtype.kind not in "biuf":
        raise ValueError(f"an image holds integers or floats, but this one holds {planes.dtype}")
    check_samples(planes.shape[1], planes.shape[2], planes.size)
    planes = planes if color is None else _in_color(planes, color)
    return np.array(planes, planes.dtype.newbyteorder("="), order="C")


def _in_color(planes: Array, color: str) -> Array:
    if len(planes) > 4:
        raise ValueError(f"it has {len(planes)} bands, which make no {color} image; leave color= out to keep them all")
    levels, alpha = np.split(planes, [3 if len(planes) > 2 else 1])
    if color == "L":
        grey = levels if len(levels) == 1 else np.tensordot(_GREY_WEIGHTS, levels, 1)[None]
        return (grey if planes.dtype.kind == "f" else np.rint(grey)).astype(planes.dtype)
    levels = np.broadcast_to(levels, (3, *planes.shape[1:]))
    if color == "RGB":
        return levels
    opaque = np.iinfo(planes.dtype).max if planes.dtype.kind in "iu" else 1
    return np.concatenate([levels, alpha if len(alpha) else np.full_like(levels[:1], opaque)])
