"""Encodes images for shards: photos as JPEG, and anything else in a format that keeps every value."""

from __future__ import annotations

import io
import os
import struct
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from typing import IO

import numpy as np
from PIL import Image, features

from pixelpipe.formats.extras import need
from pixelpipe.image import _core, png, tiff
from pixelpipe.image.errors import DecodeError
from pixelpipe.image.identify import NPY
from pixelpipe.image.pillow import PillowImage
from pixelpipe.storage.memory_files import memory_file
from pixelpipe.types import Array

JPEG = b"\xff\xd8"

_LOSSLESS_AS_PNG = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_LONGEST_JPEG_SIDE = 65_500
_APP2, _START_OF_SCAN = 0xE2, 0xDA
_ICC = b"ICC_PROFILE\0"
_PNG_COLOR_TYPES = {1: 0, 2: 4, 3: 2, 4: 6}  # by the number of channels
_scratch: ContextVar[IO[bytes]] = ContextVar("scratch")


def versions() -> list[str | None]:
    """The versions of the libraries that decide an encoded image's bytes."""
    return [*map(features.version, ("pil", "jpg", "libjpeg_turbo", "zlib", "zlib_ng")), zlib.ZLIB_RUNTIME_VERSION]


def encode(image: Image.Image | Array, quality: int | None, profile: bytes | None = None) -> tuple[str, bytes]:
    """The extension and bytes of a PIL image, or of uint8 C×H×W with up to 4 channels.

    It is a JPEG if there is a `quality` and the image is grey or RGB with no transparency. Otherwise nothing is lost.
    """
    if isinstance(image, np.ndarray):
        fits = quality is not None and max(image.shape) <= _LONGEST_JPEG_SIDE
        image = _as_pil(image, padded=fits and len(image) == 3)
    else:
        fits = max(image.size) <= _LONGEST_JPEG_SIDE and not image.has_transparency_data
        profile = image.info.get("icc_profile")
    if quality is not None and fits and image.mode in ("L", "RGB", "RGBX"):
        return "jpg", _jpeg(image, quality, profile)
    file, extension = io.BytesIO(), "png" if image.mode in _LOSSLESS_AS_PNG else "tiff"
    image.save(file, extension, icc_profile=profile)
    return extension, file.getvalue()


def encode_like(planes: Array, original: bytes, quality: int | None) -> bytes:
    """A file for a resized C×H×W image, with the depth, bands and colour profile of the file that it came from."""
    if original.startswith(NPY):
        np.save(file := io.BytesIO(), planes, allow_pickle=False)
        return file.getvalue()
    profile, is_tiff = _profile(original, len(planes)), tiff.is_tiff(original)
    if planes.dtype == np.uint8 and (_is_photo(original, len(planes)) if is_tiff else len(planes) <= 4):
        return encode(planes, quality, profile)[1]
    if planes.dtype == np.uint16 and len(planes) <= 4 and not is_tiff:
        return _deep_png(planes, png.declared_bits(original) if original.startswith(png.SIGNATURE) else 16, profile)
    return _tiff(planes, original, profile)


def _as_pil(planes: Array, padded: bool) -> Image.Image:
    """C×H×W as a PIL image. `padded` makes RGB into RGBX, which Pillow takes without copying it under the GIL."""
    channels, height, width = planes.shape
    if not padded:
        return Image.fromarray(planes[0] if channels == 1 else planes.transpose(1, 2, 0))
    four, pixels = np.empty((4, height, width), np.uint8), np.empty((height, width, 4), np.uint8)
    four[:3] = planes
    _core.interleave(four, pixels)
    return Image.frombuffer("RGBX", (width, height), pixels, "raw", "RGBX", 0, 1)


@contextmanager
def without_gil() -> Iterator[None]:
    """Within it, this thread's JPEGs go through a file. Pillow lets go of the GIL only if it writes to a descriptor."""
    with ExitStack() as stack:
        with suppress(OSError):
            stack.callback(_scratch.reset, _scratch.set(stack.enter_context(_unnamed_file())))
        yield


def _jpeg(image: Image.Image, quality: int, profile: bytes | None) -> bytes:
    if (file := _scratch.get(None)) is not None:
        with suppress(OSError):
            file.seek(0)
            image.save(file, "JPEG", quality=quality, icc_profile=profile)
            if (data := os.pread(file.fileno(), file.tell(), 0)).endswith(b"\xff\xd9"):  # or a write fell short
                return data
    image.save(memory := io.BytesIO(), "JPEG", quality=quality, icc_profile=profile)
    return memory.getvalue()


def _unnamed_file() -> IO[bytes]:
    with suppress(OSError):
        return open(memory_file("jpeg"), "r+b", buffering=0)
    return tempfile.TemporaryFile(buffering=0)


def _profile(original: bytes, channels: int) -> bytes | None:
    """A file's ICC profile, if it describes these channels. A file with none is sRGB, which saves 3 kB."""
    profile = None
    if original.startswith(JPEG):
        parts = (original[start + 4 : end] for marker, start, end in jpeg_segments(original) if marker == _APP2)
        numbered = sorted(part[len(_ICC) :] for part in parts if part.startswith(_ICC))
        profile = b"".join(part[2:] for part in numbered)  # after its number, and the count of them
    elif channels <= 4:  # of more, Pillow would log an error
        with suppress(DecodeError):  # a TIFF that only tifffile reads
            profile = PillowImage(original, "", None, False).image.info.get("icc_profile")
    if isinstance(profile, bytes) and profile[16:20] == (b"RGB " if channels > 2 else b"GRAY"):
        return None if b"sRGB IEC61966-2" in profile else profile
    return None


def jpeg_segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The marker, start and end of each segment before a JPEG's pixels."""
    at = len(JPEG)
    while data.startswith(JPEG) and at + 4 <= len(data) and data[at] == 0xFF:
        if (marker := data[at + 1]) in (_START_OF_SCAN, 0xFF):
            return
        start, at = at, at + 2 + (data[at + 2] << 8) + data[at + 3]
        yield marker, start, at


def _is_photo(tiff_file: bytes, channels: int) -> bool:
    """Whether its bands are grey or colour. Three bands that are tagged as grey, or four, may be measurements."""
    with suppress(DecodeError):
        return channels == 1 or (channels == 3 and PillowImage(tiff_file, "", None, False).mode == "RGB")
    return False


def _deep_png(planes: Array, bits: int, profile: bytes | None) -> bytes:
    """Encodes a 16-bit PNG, which Pillow does only for grey. `bits` is how many of them are in use."""
    channels, height, width = planes.shape
    rows = planes.transpose(1, 2, 0).astype(">u2", order="C").view(np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)  # filter 2: less the row above
    chunks = [b"IHDR" + struct.pack(">IIBB3x", width, height, 16, _PNG_COLOR_TYPES[channels])]
    chunks += [b"sBIT" + bytes([bits] * channels)] if bits < 16 else []
    chunks += [b"iCCP" + b"ICC\0\0" + zlib.compress(profile)] if profile else []
    chunks += [b"IDAT" + zlib.compress(filtered.tobytes()), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"".join([png.SIGNATURE, *framed])


def _tiff(planes: Array, original: bytes, profile: bytes | None) -> bytes:
    """Encodes a TIFF with the original's tags for its bands, so that both are reduced to 8-bit colour alike."""
    tifffile = need("tifffile", "tiff", "writing an image of this depth, or with these bands,")
    photometric, extras, top = "MINISBLACK" if len(planes) < 3 else "RGB", [], None
    if tiff.is_tiff(original):
        with tifffile.TiffFile(io.BytesIO(original)) as opened:
            page = opened.pages.first
            photometric, extras = tifffile.PHOTOMETRIC(page.photometric).name, list(page.extrasamples)
            top = page.tags.valueof(
                "MaxSampleValue", (1 << page.bitspersample) - 1 if page.bitspersample < 16 else None
            )
    if planes.dtype == np.uint8:  # which has been decoded to plain levels, with colours that alpha has not darkened
        photometric = photometric.replace("MINISWHITE", "MINISBLACK")
        extras, top = [tifffile.EXTRASAMPLE.UNASSALPHA if extra else extra for extra in extras], None
    is_grey = photometric.startswith("MINIS") or len(planes) < 3
    others = len(planes) - (1 if is_grey else 3)
    tags: list[tuple[object, ...]] = [("InterColorProfile", "B", len(profile), profile, True)] if profile else []
    tags += [] if top is None else [("MaxSampleValue", "H", 1, int(np.max(top)), True)]
    tifffile.imwrite(
        file := io.BytesIO(),
        planes[0] if len(planes) == 1 else planes.transpose(1, 2, 0),
        photometric="RGB" if not is_grey else photometric if photometric == "MINISWHITE" else "MINISBLACK",
        planarconfig="contig" if len(planes) > 1 else None,
        extrasamples=[*extras, *[tifffile.EXTRASAMPLE.UNSPECIFIED] * others][:others],
        extratags=tags,
        compression="zlib",
        metadata=None,
        maxworkers=1,
    )
    return file.getvalue()
