"""Lists a zip, and reads its compressed members without opening it again."""

from __future__ import annotations

import bz2
import io
import lzma
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial

from pixelpipe.errors import SampleError
from pixelpipe.formats.compression import memory_limit
from pixelpipe.formats.listing import ArchiveError, Listing, normalized
from pixelpipe.storage.streams import BlockReader, FileSlice, LazyStream, MemoryStream, concatenated

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, and the lengths of the name and of the extra field
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNICODE_PATH = 0x7075
_SMALLEST_BLOCK, _LARGEST_BLOCK = 8 << 10, 1 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


class MemberError(ArchiveError, SampleError):
    """One member of a zip cannot be unpacked, though the others may be fine."""


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\3\4", b"PK\5\6", b"PK\7\x08", b"PK00"))


def scan_zip(descriptor: int, archive: FileSlice, advance: Callable[[int], None]) -> Listing:
    """Every regular file, in the order of the central directory."""
    try:
        with zipfile.ZipFile(archive.rewound()) as directory:
            members = directory.infolist()
    except (*_DAMAGE, OSError, ValueError, NotImplementedError, OverflowError) as error:
        raise ArchiveError(
            f"{archive.name} is cut short or damaged: its zip directory is unreadable ({error})"
        ) from None
    listing, end = Listing(), archive.length()
    for member in members:
        name = _name(member)
        if name.endswith(b"/") or not name:
            listing.folders += name + b"\0"
            continue
        if member.create_system == 3 and stat.S_ISLNK(member.external_attr >> 16):
            listing.symlinks += name + b"\0"
            continue
        if member.flag_bits & _ENCRYPTED:
            raise ArchiveError(f"{archive.name} is encrypted: extract it with its password, and use the folder")
        if member.compress_type not in _METHODS:
            method = zipfile.compressor_names.get(member.compress_type, member.compress_type)  # type: ignore[attr-defined]
            raise ArchiveError(f"{archive.name} is compressed by method {method}: extract it, and use the folder")
        start, signature = member.header_offset, b""
        if 0 <= start <= end - _LOCAL_HEADER.size:
            signature, *lengths = _LOCAL_HEADER.unpack(os.pread(descriptor, _LOCAL_HEADER.size, archive.offset + start))
            start += _LOCAL_HEADER.size + sum(lengths)
        sized = member.file_size == member.compress_size if member.compress_type == 0 else member.file_size < 1 << 62
        if signature != b"PK\3\4" or start + member.compress_size > end or not sized:
            raise ArchiveError(f"{archive.name} is damaged: {member.filename} is not where its directory says")
        listing.add(name, start, member.file_size)
        listing.packing.extend((member.compress_type, member.compress_size, member.CRC))
        advance(start + member.compress_size - member.header_offset)
    return listing


def _name(member: zipfile.ZipInfo) -> bytes:
    """The same on every Python: only 3.12 and later read the Unicode Path field themselves."""
    stored = member.orig_filename.encode("utf-8" if member.flag_bits & _UTF8 else "cp437")
    name = member.orig_filename
    for text in (stored, _unicode_path(member.extra, stored) or stored):
        with suppress(UnicodeError):  # macOS and Linux tools write UTF-8 without saying so
            name = text.decode()
    return normalized(name.partition("\0")[0].replace("\\", "/").encode())  # some Windows tools write backslashes


def _unicode_path(extra: bytes, stored: bytes) -> bytes | None:
    """The name in UTF-8 that Windows tools put beside one in the local code page, unless it was renamed since."""
    at = 0
    while at + 4 <= len(extra):
        kind, size = struct.unpack_from("<HH", extra, at)
        field, at = extra[at + 4 : at + 4 + size], at + 4 + size
        if kind == _UNICODE_PATH and field[:5] == struct.pack("<BI", 1, zlib.crc32(stored)):
            return field[5:]
    return None


class InflatingStream(LazyStream):
    """A compressed member. It is checked against its CRC when it is read to the end.

    `packed` holds its compressed bytes. They are in memory if it was pickled from a file that has no path.
    """

    def __init__(self, packed: FileSlice | MemoryStream, method: int, size: int, crc: int) -> None:
        self.packed = packed
        self.name = packed.name
        self.size = size
        self._method = method
        self._crc = crc

    def __reduce__(self) -> tuple[object, ...]:
        return InflatingStream, (self.packed, self._method, self.size, self._crc)

    def require_at_most(self, limit_for: Callable[[int], int]) -> None:
        """`limit_for` gives the most bytes that compressed data of a size may unpack to."""
        packed = self.packed.rewound().seek(0, os.SEEK_END)
        if self.size > limit_for(packed):
            raise MemberError(
                f"{self.name} unpacks from {packed:,} to {self.size:,} bytes, which is over the limit of "
                f"{limit_for(packed):,}: if that is right, extract the zip first"
            )

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            self.require_at_most(memory_limit)
        return super().read(size)

    def getvalue(self) -> bytes:
        self.require_at_most(memory_limit)
        packed = MemoryStream(self.packed.getvalue(), self.name)  # in one read, which may have been made ahead
        return concatenated(_inflate(packed, self._method, self.size, self._crc, _LARGEST_BLOCK))

    def _open(self) -> io.BufferedReader:
        start = partial(_inflate, self.packed, self._method, self.size, self._crc, _SMALLEST_BLOCK)
        return io.BufferedReader(BlockReader(start, self.size))


def _inflate(
    packed: FileSlice | MemoryStream, method: int, size: int, crc: int, block: int
) -> Generator[bytes, None, None]:
    """A member's bytes, in blocks that grow from `block`. The last one comes only if the CRC is right.

    It never unpacks more than `size`, whatever the data holds. `zipfile` sets bzip2 and LZMA no such bound.
    """
    packed = packed.rewound()
    decompressor: lzma.LZMADecompressor | bz2.BZ2Decompressor | zlib._Decompress
    if method == zipfile.ZIP_LZMA:  # four bytes of its own, and then a `.lzma` file with no size in it
        decompressor = lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=1 << 31)
        pending = packed.read(9)[4:] + b"\xff" * 8
    else:
        decompressor = bz2.BZ2Decompressor() if method == zipfile.ZIP_BZIP2 else zlib.decompressobj(-15)
        pending = packed.read(block)
    data, left, found_crc = b"", size, 0
    while left:
        yield data
        try:
            data = b"" if decompressor.eof else decompressor.decompress(pending, min(left, block))
        except (*_DAMAGE, OSError) as error:  # bz2 reports damage as an OSError
            raise MemberError(f"{packed.name} is damaged: {error}") from None
        pending = getattr(decompressor, "unconsumed_tail", b"") if data else packed.read(block)
        if not data and (decompressor.eof or not pending):
            raise MemberError(f"{packed.name} is damaged: it is shorter than the zip's directory says")
        left, found_crc, block = left - len(data), zlib.crc32(data, found_crc), min(2 * block, _LARGEST_BLOCK)
    if found_crc != crc:
        raise MemberError(f"{packed.name} is damaged: its CRC-32 is wrong")
    yield data
