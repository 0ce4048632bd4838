"""Listing a zip, and reading its compressed members without opening it again."""

from __future__ import annotations

import lzma
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pixelpipe.formats.listing import ArchiveError, Listing, normalized
from pixelpipe.storage.streams import FileSlice, LazyStream

_LOCAL_HEADER = struct.Struct("<4s22xHH")  # signature, and the lengths of the name and of the extra field
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED, _UTF8 = 0x1, 0x800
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
    name = member.filename.replace("\\", "/")  # as some Windows tools write it
    if not member.flag_bits & _UTF8:
        with suppress(UnicodeError):  # macOS and Linux tools write UTF-8 without saying so
            name = name.encode("cp437").decode()
    return normalized(name.encode())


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

    def _open(self) -> _Member:
        member = zipfile.ZipInfo(self.name)
        packed = self.packed
        if isinstance(packed, FileSlice):  # each reader has a position of its own
            packed = FileSlice(packed.file, packed.offset, packed.size, self.name)
        member.compress_type, member.file_size, member.CRC = self._method, self.size, self._crc
        member.compress_size = packed.seek(0, os.SEEK_END)
        packed.seek(0)
        return _Member(packed, "r", member)


class _Member(zipfile.ZipExtFile):
    def read(self, n: int | None = -1) -> bytes:
        return self._explained(super().read, n)

    def read1(self, n: int | None) -> bytes:  # type: ignore[override]
        return self._explained(super().read1, n)

    def _explained(self, read: Callable[[Any], bytes], count: int | None) -> bytes:
        try:
            data = read(count)
            if self._eof and self._left:  # type: ignore[attr-defined]
                raise zipfile.BadZipFile("it is shorter than the zip's directory says")
            return data
        except (*_DAMAGE, OSError) as error:
            if getattr(error, "errno", None):  # the disk's fault; bz2 reports damage with none
                raise
            raise ArchiveError(f"{self.name} is damaged: {str(error) or 'it ends early'}") from None
