"""Unpacks gzip, bzip2 and xz tars, and sets the limits on what any compressed data may unpack to."""

from __future__ import annotations

import bz2
import gzip
import lzma
import zlib
from collections.abc import Callable
from typing import IO

from pixelpipe.formats.listing import ArchiveError
from pixelpipe.formats.tar import is_tar
from pixelpipe.storage.cancel import pause
from pixelpipe.storage.streams import FileSlice

_GZIP, _BZIP2, _XZ = b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0"
_ALWAYS_ALLOWED = 1 << 30
_GREATEST_RATIO = 200


def is_compressed(head: bytes) -> bool:
    return head.startswith((_GZIP, _BZIP2, _XZ))


def expansion_limit(packed_size: int) -> int:
    """The most bytes that compressed data of this size may unpack to, on a disk."""
    return _ALWAYS_ALLOWED + _GREATEST_RATIO * packed_size


def memory_limit(packed_size: int) -> int:
    """The same for one file that is unpacked whole, into memory."""
    return (_ALWAYS_ALLOWED // 2) + 20 * packed_size


def decompress_tar(packed: FileSlice, head: bytes, target: IO[bytes], advance: Callable[[int], None]) -> None:
    """`head` is the start of `packed`, which tells how it is compressed."""
    module = gzip if head.startswith(_GZIP) else bz2 if head.startswith(_BZIP2) else lzma
    limit, written, consumed = expansion_limit(packed.length()), 0, 0
    with module.open(packed) as plain:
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
