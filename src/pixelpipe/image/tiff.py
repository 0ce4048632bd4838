"""TIFF files of any depth and any number of bands."""

from __future__ import annotations

import importlib
import io
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import TiffImagePlugin as plugin

from pixelpipe.formats.extras import need
from pixelpipe.image.errors import NeedsFullDepthError
from pixelpipe.image.options import check_samples
from pixelpipe.types import Array

if TYPE_CHECKING:
    from tifffile import TiffPage, TiffPageSeries

MAX_SAMPLE_VALUE = 281  # a tag that Pillow has no constant for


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


def declared_bits(tags: Mapping[int, Any]) -> int:
    """How many bits of its deep integers the file says are in use: 16, unless it says fewer."""
    bits, form = max(tags.get(plugin.BITSPERSAMPLE, (1,))), max(tags.get(plugin.SAMPLEFORMAT, (1,)))
    if bits <= 8 or form == 3:
        return 16
    top = int(np.max(tags.get(MAX_SAMPLE_VALUE, 0)))
    # Only 2ⁿ − 1 declares a depth, since some writers put the image's own largest value there.
    return min(top.bit_length() if top >= 255 and not top & top + 1 else 16, int(bits) - (form == 2))


def is_white_at_zero(tags: Mapping[int, Any]) -> bool:
    """Whether 0 is white in a deep file. Pillow heeds that only up to 8 bits."""
    return tags.get(plugin.PHOTOMETRIC_INTERPRETATION) == 0 and max(tags.get(plugin.BITSPERSAMPLE, (1,))) > 8


def fix_planar_tiles(image: plugin.TiffImageFile) -> None:
    """Tells Pillow the depth of raw bands that are stored apart. It would take each byte of a sample for a pixel."""
    tags, tiles = image.tag_v2, image.tile
    if tags.get(plugin.PLANAR_CONFIGURATION) != 2 or bits_of(tags) <= 8 or tiles[0].codec_name != "raw":
        return
    if image.mode not in ("RGB", "RGBA") or 1 in tags.get(plugin.EXTRASAMPLES, ()):
        raise NeedsFullDepthError(f"its {bits_of(tags)}-bit bands lie apart, which Pillow misreads; pass bits=None")
    depth = ";16B" if tags.prefix == b"MM" else ";16L"
    bands = [(tile, *tile.args) for tile in tiles if isinstance(tile.args, tuple)]
    image.tile = [tile._replace(args=(band + depth, *rest)) for tile, band, *rest in bands if band in image.getbands()]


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
    if not 0 < (tags.next or 0) < len(data) or tags.get(plugin.SAMPLESPERPIXEL, 1) != 1 or not is_plain(tags):
        return False
    second = _directory(data, tags.next)
    return all(
        second.get(tag) == tags.get(tag) for tag in (plugin.IMAGEWIDTH, plugin.IMAGELENGTH, plugin.BITSPERSAMPLE)
    )


def is_plain(tags: plugin.ImageFileDirectory_v2) -> bool:
    """False where the samples are not levels: a palette's indices, inks, or single bits."""
    return tags.get(plugin.PHOTOMETRIC_INTERPRETATION, 1) in (0, 1, 2) and bits_of(tags) >= 8


def upright(planes: Array, orientation: int) -> Array:
    """C×H×W, turned as an orientation tag says. EXIF has the same tag."""
    if orientation in (5, 6, 7, 8):
        planes = planes.swapaxes(1, 2)
    down, across = -1 if orientation in (3, 4, 7, 8) else 1, -1 if orientation in (2, 3, 6, 7) else 1
    return planes[:, ::down, ::across]


def upright_samples(data: bytes) -> Array:
    return upright(*samples(data))


def has_tifffile() -> bool:
    return _is_installed("tifffile")


def has_imagecodecs() -> bool:
    return _is_installed("imagecodecs")


def _is_installed(module: str) -> bool:
    try:
        importlib.import_module(module)
    except ImportError:
        return False
    return True


@contextmanager
def _first_image(data: bytes) -> Iterator[tuple[TiffPage | TiffPageSeries, tuple[int, int, int], int]]:
    """Yields the first image, its shape as C×H×W, and its orientation. Grey pages of one size are its bands."""
    tifffile = need("tifffile", "tiff", "reading this TIFF as it is stored")
    with tifffile.TiffFile(io.BytesIO(data), _multifile=False) as file:
        series, page = file.series[0], file.pages.first
        part = page if page.samplesperpixel > 1 and "S" in series.axes else series
        sizes = dict(zip(part.axes, part.shape, strict=True))  # the keys of its own `sizes` depend on the version
        height, width = sizes.get("Y", 1), sizes.get("X", 1)
        check_samples(height, width, part.size)
        if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.predictor not in tifffile.TIFF.UNPREDICTORS:
            need("imagecodecs", "tiff", "this TIFF's compression")
        if part.dtype is None or not part.size:
            raise ValueError("it has no samples of a known type")
        yield part, (part.size // (height * width), height, width), orientation_of(page)


def orientation_of(page: TiffPage) -> int:
    orientation = page.tags.valueof("Orientation", 1)
    return int(orientation) if orientation in range(1, 9) else 1


def describe_samples(data: bytes) -> tuple[tuple[int, int, int], np.dtype[np.generic], int]:
    """The shape, type and orientation that `samples` gives, from the header alone."""
    with _first_image(data) as (part, shape, orientation):
        return shape, np.dtype(part.dtype), orientation


def samples(data: bytes) -> tuple[Array, int]:
    """The first image as C×H×W, and its orientation."""
    with _first_image(data) as (part, shape, orientation):
        values = part.asarray(maxworkers=1)
        sides = [part.axes.index(axis) for axis in "YX" if axis in part.axes]
        return np.moveaxis(values, sides, range(-len(sides), 0)).reshape(shape), orientation
