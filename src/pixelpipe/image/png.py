"""What Pillow needs help with in a PNG: checksums, metadata that is large or follows the pixels, and 16-bit colour."""

from __future__ import annotations

import contextlib
import io
import itertools
import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import PngImagePlugin

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_TEXT = (b"tEXt", b"zTXt", b"iTXt")
_STEP = 1 << 13  # inflates to at most 8 MB
_MOST_TEXT = 1 << 20  # how much of a compressed text is searched for an orientation


def _chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Each whole chunk's type, and where its content starts and ends."""
    at = len(SIGNATURE)
    while (end := at + 8 + int.from_bytes(data[at : at + 4], "big")) + 4 <= len(data):
        if (kind := data[at + 4 : at + 8]) == b"IEND":
            return
        yield kind, at + 8, end
        at = end + 4


def _content(kind: bytes, chunk: bytes, limit: int) -> bytes:
    """What follows the keyword in a chunk of text or an ICC profile, inflated to at most `limit` bytes."""
    rest = chunk.partition(b"\0")[2]
    if kind == b"iTXt":
        packed, rest = rest[:1] != b"\0", rest[2:].split(b"\0", 2)[-1]
    else:
        packed = kind != b"tEXt"
        rest = rest[1:] if packed else rest  # after the byte that names the compression
    try:
        return zlib.decompressobj().decompress(rest, limit) if packed else rest
    except zlib.error:
        return b""


def check_stream(data: bytes, pixels: int) -> None:
    """Refuses damaged pixel data. Pillow ignores its chunks' checksums, and may stop before the one that ends it.

    A bad checksum of a chunk is forgiven if the last one is right.
    """
    view = memoryview(data)
    parts = [(start, end) for kind, start, end in _chunks(data) if kind == b"IDAT"]
    if parts and data[parts[-1][1] + 8 : parts[-1][1] + 12] == b"IDAT":
        parts.append((parts[-1][1] + 12, len(data)))  # one that runs past the end
    parts = parts or [(data.index(b"IDAT") + 4, len(data))]
    if all(zlib.crc32(view[start - 4 : end]).to_bytes(4, "big") == view[end : end + 4] for start, end in parts):
        return
    inflater, room = zlib.decompressobj(), 16 * pixels
    with contextlib.suppress(zlib.error):
        for start, end in parts:
            for at in range(start, end, _STEP):
                if room >= 0 and not inflater.eof:
                    room -= len(inflater.decompress(view[at : min(at + _STEP, end)]))
    if not inflater.eof:
        raise ValueError("its pixel data fails its checksums: the file is damaged or truncated")


def without_bulk(data: bytes) -> bytes:
    """The file without the text and profiles that are over Pillow's limits, for which it would refuse the image."""
    limit, left = PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY
    kept, start_of_rest = [], 0
    for kind, start, end in _chunks(data):
        if kind in _TEXT or kind == b"iCCP":
            size = len(_content(kind, data[start:end], limit)) if left >= 0 else 0
            left -= size
            if size == limit or left < 0:
                kept.append(data[start_of_rest : start - 8])
                start_of_rest = end + 4
    return b"".join([*kept, data[start_of_rest:]]) if kept else data


def orientation_info(data: bytes) -> dict[str, str | bytes]:
    """The entries of Pillow's `info` that may hold an orientation. Pillow finds late ones only by decoding."""
    found = {}
    for kind, start, end in _chunks(data):
        if kind == b"eXIf":
            found["exif"] = kind, start, end
        elif kind in _TEXT:
            keyword = data[start : min(start + 24, end)].partition(b"\0")[0].decode("latin-1")
            if keyword in ("Raw profile type exif", "XML:com.adobe.xmp") or (keyword, kind) == ("exif", b"tEXt"):
                found[keyword] = kind, start, end
    info = {
        keyword: data[start:end] if kind == b"eXIf" else _content(kind, data[start:end], _MOST_TEXT)
        for keyword, (kind, start, end) in found.items()
    }
    return {keyword: value if keyword == "exif" else value.decode("latin-1") for keyword, value in info.items()}


def is_deep(data: bytes) -> bool:
    return data[12:16] == b"IHDR" and data[24:25] == b"\x10"


def deep_channels(data: bytes) -> int:
    """The number of channels that `deep_samples` gives."""
    return {0: 1, 2: 3, 4: 2, 6: 4}[data[25]]


def is_opaque(data: bytes) -> bool:
    """Whether it is a PNG with no alpha and no transparent colour."""
    is_plain = data.startswith(SIGNATURE) and data[25:26] in (b"\0", b"\2", b"\3")
    return is_plain and all(kind != b"tRNS" for kind, _, _ in _before_pixels(data))


def _before_pixels(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    return itertools.takewhile(lambda chunk: chunk[0] != b"IDAT", _chunks(data))


def declared_bits(data: bytes) -> int:
    """How many of a deep file's 16 bits are significant, by its sBIT chunk. 15 counts as 16, as it is never dim."""
    said = [data[start] for kind, start, end in _before_pixels(data) if kind == b"sBIT" and start < end]
    return said[0] if said and is_deep(data) and 8 <= said[0] <= 14 else 16


def is_unscaled(values: NDArray[np.uint16], bits: int) -> bool:
    """Whether samples of so many bits were stored without being scaled up to 16, as many cameras do.

    Scaling, which the format asks for, leaves their low bits empty or a copy of the top ones.
    """
    return bool(((values & (1 << 16 - bits) - 1) > (values >> bits) + 1).any())


def deep_samples(data: bytes) -> NDArray[np.uint16]:
    """All 16 bits of each sample, as H×W×C. Pillow keeps one byte of a colour sample, so it is asked for each."""
    data = without_bulk(data)

    def unpacked(layout: str) -> NDArray[np.generic]:
        image = PngImagePlugin.PngImageFile(io.BytesIO(data))
        image.tile = [image.tile[0]._replace(args=layout)]
        return np.atleast_3d(np.asarray(image))

    layout = {0: "I;16B", 2: "RGB", 4: "LA", 6: "RGBA"}[data[25]]
    if layout == "I;16B":
        return unpacked(layout).astype(np.uint16)
    if layout == "LA":
        return unpacked("RGBA").view(">u2").astype(np.uint16)
    return np.stack([unpacked(f"{layout};16B"), unpacked(f"{layout};16L")], -1).view(">u2")[..., 0].astype(np.uint16)
