"""Listing a zip, and reading its compressed members without opening it again."""

from __future__ import annotations

import bz2
import io
import lzma
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pixelpipe.formats.compression import memory_limit
from pixelpipe.formats.listing import ArchiveError, Listing, normalized
from pixelpipe.storage.streams import FileSlice, LazyStream, MemoryStream

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, and the lengths of the name and of the extra field
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED, _UTF8 = 0x1, 0x800
_UNICODE_PATH = 0x7075
_BLOCK = 1 << 20
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)


def is_zip(head: bytes) -> bool:
    return head.startswith((b"PK\3\4", b"PK\5\6", b"PK\7\x08", b"PK00"))


def scan_zip(descriptor: int, archive: FileSlice, advance: Callable[[int], None]) -> Listing:
    """Every regular file, in the order of the central directory."""
    try:
        with zipfile.ZipFile(FileSlice(archive.file, archive.offset, archive.size)) as directory:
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
    """A compressed member. It is checked against its CRC when it is read to the end."""

    def __init__(self, packed: FileSlice, method: int, size: int, crc: int) -> None:
        self.packed = packed
        self.name = packed.name
        self.size = size
        self._method = method
        self._crc = crc

    def __reduce__(self) -> tuple[Any, ...]:
        return InflatingStream, (self.packed, self._method, self.size, self._crc)

    def require_at_most(self, limit_for: Callable[[int], int]) -> None:
        """`limit_for` gives the most bytes that compressed data of a size may unpack to."""
        packed = self._own().seek(0, os.SEEK_END)
        if self.size > limit_for(packed):
            raise ArchiveError(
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
        return _Member(packed, self._method, self.size, self._crc).readall()

    def _own(self) -> Any:
        """The compressed bytes, with a position of their own."""
        packed = self.packed
        if isinstance(packed, FileSlice):
            return FileSlice(packed.file, packed.offset, packed.size, self.name)
        return MemoryStream(packed.getvalue(), self.name)  # as it is once unpickled

    def _member(self) -> _Member:
        return _Member(self._own(), self._method, self.size, self._crc)

    def _open(self) -> io.BufferedReader:
        return io.BufferedReader(self._member())


class _Member(io.RawIOBase):
    """It never unpacks more than was asked for, whatever the data holds. `zipfile` sets bzip2 and LZMA no bound."""

    def __init__(self, packed: Any, method: int, size: int, crc: int) -> None:
        self._packed, self._method, self._size, self._expected = packed, method, size, crc
        self._rewind()

    def _rewind(self) -> None:
        self._packed.seek(0)
        self._position = self._crc = 0
        self._decompressor: Any
        if self._method == zipfile.ZIP_LZMA:  # four bytes of its own, and then a `.lzma` file with no size in it
            self._decompressor = lzma.LZMADecompressor(lzma.FORMAT_ALONE, memlimit=1 << 31)
            self._pending = self._packed.read(9)[4:] + b"\xff" * 8
        else:
            bzip2 = self._method == zipfile.ZIP_BZIP2
            self._decompressor, self._pending = bz2.BZ2Decompressor() if bzip2 else zlib.decompressobj(-15), b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        target = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        if target < self._position:
            self._rewind()
        while self._inflate(min(target - self._position, _BLOCK)):
            pass
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._inflate(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        whole = io.BytesIO(self._inflate(_BLOCK))
        whole.seek(0, os.SEEK_END)
        while data := self._inflate(_BLOCK):
            whole.write(data)
        return whole.getvalue()

    def _inflate(self, most: int) -> bytes:
        """At least one byte, except at the end."""
        most, data = min(most, self._size - self._position), b""
        while most > 0 and not data:
            try:
                data = b"" if self._decompressor.eof else self._decompressor.decompress(self._pending, most)
            except (*_DAMAGE, OSError) as error:  # bz2 reports damage as an OSError
                raise self._damaged(error) from None
            self._pending = getattr(self._decompressor, "unconsumed_tail", b"")
            if not data:
                self._pending = self._packed.read(_BLOCK)
                if self._decompressor.eof or not self._pending:
                    raise self._damaged("it is shorter than the zip's directory says")
        self._position, self._crc = self._position + len(data), zlib.crc32(data, self._crc)
        if self._position == self._size and self._crc != self._expected:
            raise self._damaged("its CRC-32 is wrong")
        return data

    def _damaged(self, cause: object) -> ArchiveError:
        return ArchiveError(f"{self._packed.name} is damaged: {cause}")
