"""Compressed tars, told by content."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from typing import IO, Any

from pixelpipe.formats.listing import ArchiveError
from pixelpipe.formats.tar import is_tar
from pixelpipe.storage.cancel import pause
from pixelpipe.storage.streams import FileSlice

_OPENERS: dict[bytes, Callable[[Any], Any]] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}
_ALWAYS_ALLOWED = 1 << 30
_GREATEST_RATIO = 200


def decompressor(head: bytes) -> Callable[[Any], Any] | None:
    """What opens a file that starts with these bytes, if it is gzip, bzip2 or xz."""
    return next((opener for magic, opener in _OPENERS.items() if head.startswith(magic)), None)


def expansion_limit(packed_size: int) -> int:
    """The most bytes that compressed data of this size may unpack to, on a disk."""
    return _ALWAYS_ALLOWED + _GREATEST_RATIO * packed_size


def memory_limit(packed_size: int) -> int:
    """The same for one file that is unpacked whole, into memory."""
    return (_ALWAYS_ALLOWED // 2) + 20 * packed_size


def decompress_tar(
    opener: Callable[[Any], Any], packed: FileSlice, target: IO[bytes], advance: Callable[[int], None]
) -> None:
    limit, written, consumed = expansion_limit(packed.length()), 0, 0
    with opener(packed) as plain:
        while True:
            pause()
            try:
                block = plain.read(1 << 20)
            except (EOFError, zlib.error, lzma.LZMAError, OSError) as error:
                if getattr(error, "errno", None):  # the disk's fault; gzip and bz2 report damage with none
                    raise
                raise ArchiveError(f"{packed.name} is cut short or damaged: {error}") from None
            if not written and not is_tar(block):
                raise ArchiveError(f"{packed.name} is a compressed file, but not a tar: it holds {block[:20]!r}")
            if not block:
                return target.flush()
            written += target.write(block)
            if written > limit:
                raise ArchiveError(f"{packed.name} unpacks to over {limit:,} bytes: if that is right, unpack it first")
            advance(packed.tell() - consumed)
            consumed = packed.tell()
