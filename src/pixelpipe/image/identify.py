"""Opens a file's header with Pillow, or says what the file holds if that cannot be done."""

from __future__ import annotations

import functools
import io
import os
import struct

from PIL import Image, ImageFile

from pixelpipe.image import png, tiff
from pixelpipe.image.errors import NeedsFullDepthError
from pixelpipe.storage.content import describe_content

NPY = b"\x93NUMPY"
_COMMON = ("JPEG", "PNG", "WEBP")
# EPS is drawn by running Ghostscript and WMF by Windows, and IPTC hands its content to any plugin, EPS included.
_REFUSED = frozenset({"EPS", "WMF", "IPTC"})
_HEIF_BRANDS = frozenset({b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"})
AS_STORED = "read it as it is stored with .decode(bits=None), or pass a decoder= of your own"
# Even in a flat image, a byte of these formats stands for no more pixels than this.
_PIXELS_IN_A_BYTE = {"JPEG": 1024, "MPO": 1024, "PNG": 8 * 1032, "PPM": 8, "TGA": 512, "PCX": 256, "SGI": 64}
_ANY_FILE_MAY_CLAIM = 1 << 25
# Other formats can hold any flat image in a few bytes, so for them it is a limit, and one that can be lifted.
_OTHER_FILES_MAY_CLAIM, _OTHER_PIXELS_IN_A_BYTE = 1 << 27, 4096


def identify(data: bytes) -> ImageFile.ImageFile:
    """Like `Image.open`, which would apply Pillow's pixel limit: a global setting, and lower than a camera's."""
    Image.init()
    prefix = data[:16]
    if prefix[4:8] == b"ftyp" and prefix[8:12] in _HEIF_BRANDS:
        register_heif()
    if prefix.startswith(png.SIGNATURE):
        data = png.without_bulk(data)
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
    if data.startswith(NPY):
        raise NeedsFullDepthError(f"it is a NumPy array; {AS_STORED}")
    if samples := tiff.describe(data):
        raise NeedsFullDepthError(
            f"it is a TIFF with {samples}, which Pillow cannot convert to 8-bit colour; {AS_STORED}"
        )
    raise ValueError(_known_content(data) or complaint or f"it is in no known image format; it starts with {prefix!r}")


def check_length(image: Image.Image, length: int) -> None:
    """Refuses a file that is far too short for its size, before gigabytes are filled with grey."""
    pixels, most = image.width * image.height, _PIXELS_IN_A_BYTE.get(image.format or "")
    if most and pixels > max(_ANY_FILE_MAY_CLAIM, most * length):
        raise ValueError(
            f"its header says {image.width}×{image.height} pixels, which {length:,} bytes cannot hold: "
            "it is damaged or cut off"
        )
    if not most:
        check_claim(image.height, image.width, length)


def may_claim(pixels: int, length: int) -> bool:
    """Whether a file of this length may hold so many pixels, in a format that sets no bound."""
    return pixels <= max(_OTHER_FILES_MAY_CLAIM, _OTHER_PIXELS_IN_A_BYTE * length)


def check_claim(height: int, width: int, length: int) -> None:
    if not may_claim(height * width, length) and not os.environ.get("PIXELPIPE_MAX_PIXELS"):
        raise ValueError(
            f"its header says {width}×{height} pixels, in only {length:,} bytes: it is damaged or cut "
            f"off, or else nearly blank, in which case set PIXELPIPE_MAX_PIXELS to {height * width} or more"
        )


@functools.cache
def register_heif() -> bool:
    try:
        import pillow_heif
    except ImportError:
        return False
    pillow_heif.register_heif_opener()
    return True


def _known_content(data: bytes) -> str | None:
    """What a file holds in place of an image that Pillow reads, if it is one of the usual things."""
    if data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and not register_heif():
        return "it is a HEIC image; to read those, run `pip install pillow-heif`"
    if data[:256].lstrip().lower().startswith((b"%!ps", b"\xc5\xd0\xd3\xc6")):
        return "it is PostScript, which only running a program can draw; convert it to PNG first"
    return describe_content(data[:4096])
