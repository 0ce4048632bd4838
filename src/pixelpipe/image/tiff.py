"""TIFF files of any depth and any number of bands."""

from __future__ import annotations

import io
import struct

import numpy as np
from PIL import TiffImagePlugin as plugin

from pixelpipe.formats.extras import need
from pixelpipe.image.options import check_samples
from pixelpipe.types import Array


def is_tiff(data: bytes) -> bool:
    return data[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _directory(data: bytes, offset: int | None = None) -> plugin.ImageFileDirectory_v2:
    tags = plugin.ImageFileDirectory_v2(data[: 16 if data[2] == ord("+") else 8])
    file = io.BytesIO(data)
    file.seek(tags.next if offset is None else offset)
    tags.load(file)
    return tags


def bits_of(tags: plugin.ImageFileDirectory_v2) -> int:
    return int(max(tags.get(plugin.BITSPERSAMPLE, (1,))))


def describe(data: bytes) -> str | None:
    """Such as "8 bands of 16-bit integers", if this is a TIFF whose header is whole."""
    if not is_tiff(data):
        return None
    if data.startswith(b"MM\0+"):
        return "a big-endian BigTIFF header"
    try:
        tags = _directory(data)
        if plugin.STRIPOFFSETS not in tags and plugin.TILEOFFSETS not in tags:
            return None
        bands, form = tags.get(plugin.SAMPLESPERPIXEL, 1), max(tags.get(plugin.SAMPLEFORMAT, (1,)))
        return f"{bands} band{'s' * (bands != 1)} of {bits_of(tags)}-bit {'floats' if form == 3 else 'integers'}"
    except (SyntaxError, ValueError, TypeError, OverflowError, struct.error):
        return None


def is_stack(data: bytes, tags: plugin.ImageFileDirectory_v2) -> bool:
    """Whether a grey page has another like it behind it, as when each band or slice is a page."""
    if not tags.next or tags.get(plugin.SAMPLESPERPIXEL, 1) != 1 or tags.next >= len(data):
        return False
    second = _directory(data, tags.next)
    return all(second.get(tag) == tags.get(tag) for tag in (plugin.IMAGEWIDTH, plugin.IMAGELENGTH))


def is_plain(tags: plugin.ImageFileDirectory_v2) -> bool:
    """False where the samples are not levels: a palette's indices, inks, or single bits."""
    return tags.get(plugin.PHOTOMETRIC_INTERPRETATION, 1) in (0, 1, 2) and bits_of(tags) >= 8


def samples(data: bytes) -> tuple[Array, int]:
    """The first image as C×H×W, and its orientation. Grey pages of one size are its bands."""
    tifffile = need("tifffile", "tiff", "reading this TIFF as it is stored")
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        series, page = file.series[0], file.pages.first
        part = page if page.samplesperpixel > 1 and "S" in series.axes else series
        height, width = (part.sizes.get(side, 1) for side in ("height", "width"))
        check_samples(height, width, part.size)
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.predictor not in tifffile.TIFF.UNPREDICTORS:
            need("imagecodecs", "tiff", "this TIFF's compression")
        values = part.asarray(maxworkers=1)
        sides = [part.axes.index(axis) for axis in "YX" if axis in part.axes]
        planes = np.moveaxis(values, sides, range(-len(sides), 0)).reshape(-1, height, width)
        return planes, int(page.tags.valueof("Orientation", 1))
