"""Decoding through Pillow, for every file that is not a regular baseline JPEG."""

from __future__ import annotations

import contextlib
import functools
import io
import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin

from pixelpipe.image.errors import DecodeError, undecodable
from pixelpipe.image.options import CHANNELS, check_pixels, max_pixels

_COMMON = ("JPEG", "PNG", "WEBP")
# EPS is drawn by running Ghostscript and WMF by Windows, and IPTC hands its content to any plugin, EPS included.
_REFUSED = frozenset({"EPS", "WMF", "IPTC"})
_HEIF_BRANDS = frozenset({b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"})
_DEEP_MODES = frozenset({"I;16", "I;16L", "I;16B", "I;16N", "I", "F"})
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turns whatever goes wrong inside into a DecodeError: on bad bytes, Pillow's plugins raise nearly anything."""
    try:
        yield
    except DecodeError:
        raise
    except Exception as error:
        raise undecodable(name, str(error) or type(error).__name__) from error


class Opened:
    """An image whose header has been read and checked against the pixel limit."""

    def __init__(self, data: bytes, name: str, color: str | None, exif: bool) -> None:
        limit = max_pixels()
        with blaming(name):
            image = _identify(data)
            check_pixels(image.height, image.width, limit)
            self.mode = color or _stored_mode(image)
        self.name = name
        self.image = image
        self.channels = CHANNELS[color] or len(self.mode)
        self.orientation = _orientation(image, data) if exif else 1
        self.height, self.width = image.size if self.orientation > 4 else image.size[::-1]

    def load(self) -> Image.Image:
        """The pixels in the file's own mode and orientation."""
        image = self.image
        with blaming(self.name):
            if isinstance(image, TiffImagePlugin.TiffImageFile):
                # Pillow holds a TIFF to its own, lower limit when it has to allocate for it.
                stored = image.tag_v2[TiffImagePlugin.IMAGEWIDTH], image.tag_v2[TiffImagePlugin.IMAGELENGTH]
                image.im = Image.new(image.mode, stored).im
            image.load()
        return image

    def planes(self, shrink: int) -> tuple[NDArray[np.uint8], int]:
        """The pixels as C×H×W, not yet upright, and by how much they are shrunk: a JPEG by `shrink`, the rest by 1.
        Grey that was asked for as RGB is left as one channel."""
        width, height = self.image.size
        drafted = self.image.draft(None, (width // shrink, height // shrink)) if shrink > 1 else None
        shrink = round(width / drafted[1][2]) if drafted else 1
        image = self.converted("L" if self.mode == "RGB" and _stored_mode(self.image) == "L" else self.mode)
        if image.size != (-(-width // shrink), -(-height // shrink)):
            raise undecodable(self.name, f"its header says {width}×{height} pixels, but it holds {image.size}")
        return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1), shrink

    def converted(self, mode: str) -> Image.Image:
        """The pixels in an 8-bit mode, not yet turned upright."""
        image = self.load()
        with blaming(self.name):
            if image.mode in _DEEP_MODES:
                image = _to_8_bits(image)
            elif image.mode == "P" and "transparency" in image.info:
                image = image.convert("RGBA")  # on any other way out of a palette with alpha, Pillow warns
            elif image.mode == "LAB":
                image = image.convert("RGB")
            return image if image.mode == mode else image.convert(mode)

    def upright(self, image: Image.Image) -> Image.Image:
        if self.orientation == 1:
            return image
        turned = image.transpose(_UPRIGHT[self.orientation])
        for key in ("exif", "Raw profile type exif", "xmp", "XML:com.adobe.xmp"):
            turned.info.pop(key, None)  # or the user's own exif_transpose would turn it again
        return turned


def _identify(data: bytes) -> ImageFile.ImageFile:
    """Like `Image.open`, which would apply Pillow's pixel limit: a global setting, and lower than a camera's."""
    Image.init()
    prefix = data[:16]
    if prefix[4:8] == b"ftyp" and prefix[8:12] in _HEIF_BRANDS:
        _register_heif()
    complaint = None
    for kind in (*_COMMON, *Image.ID):
        if kind in _REFUSED or kind not in Image.OPEN:
            continue
        factory, accepts = Image.OPEN[kind]
        try:
            verdict = accepts(prefix) if accepts else True
            if isinstance(verdict, str):
                complaint = complaint or verdict
            elif verdict:
                return factory(io.BytesIO(data), "")
        except (SyntaxError, IndexError, TypeError, struct.error) as error:
            if kind in (*_COMMON, "GIF", "BMP", "TIFF", "AVIF", "HEIF") and len(prefix) >= 4:
                complaint = complaint or f"its {kind} header is damaged or cut off ({error})"
    raise ValueError(_known_content(data) or complaint or f"it is in no known image format; it starts with {prefix!r}")


@functools.cache
def _register_heif() -> bool:
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener()
    return True


def _known_content(data: bytes) -> str | None:
    """What a file holds in place of an image, if it is one of the usual things."""
    start = data[:256].lstrip().lower()
    if not data:
        return "the file is empty"
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and not _register_heif():
        return "it is a HEIC image; to read those, run `pip install pillow-heif`"
    if start.startswith((b"%!ps", b"\xc5\xd0\xd3\xc6")):
        return "it is PostScript, which only running a program can draw; convert it to PNG first"
    if start.startswith((b"<!doctype html", b"<html")):
        return "it is a web page, perhaps saved by a download that failed"
    if start.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; run `git lfs pull` to fetch the image"
    return None


def _stored_mode(image: Image.Image) -> str:
    """The 8-bit mode that keeps what the file holds: palettes and other colour spaces become RGB."""
    if image.mode in ("L", "LA", "RGB", "RGBA"):
        return image.mode
    if image.mode == "1" or image.mode in _DEEP_MODES:
        return "L"
    return "RGBA" if image.has_transparency_data else "RGB"


def _orientation(image: Image.Image, data: bytes) -> int:
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return 1  # Pillow turns these itself
    try:
        # Pillow looks for a PNG's EXIF by decoding all of it, which is worth it only if there is some.
        exif = Image.Image.getexif(image) if image.format == "PNG" and b"eXIf" not in data else image.getexif()
        value = exif.get(ExifTags.Base.Orientation)
        return int(value) if value is not None and value in _UPRIGHT else 1
    except Exception:  # broken EXIF must not cost the image
        return 1


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scales one deep channel, which `convert` would clip. As Pillow does for 16-bit colour, it keeps the top bits."""
    values = np.asarray(image)
    top = 1 if image.mode == "F" else 65535
    if not (values.min() >= 0 and values.max() <= top):
        raise ValueError(
            f"its values run from {values.min()} to {values.max()}, outside 0 to {top}, so their scale is not known; "
            "read it with a decoder of your own"
        )
    if image.mode == "F":
        return Image.fromarray(np.rint(values * 255).astype(np.uint8))
    twelve = isinstance(image, TiffImagePlugin.TiffImageFile) and image.tag_v2[TiffImagePlugin.BITSPERSAMPLE] == (12,)
    return Image.fromarray((values >> (4 if twelve else 8)).astype(np.uint8))
