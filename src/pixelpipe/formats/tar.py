"""Lists a plain tar: ustar, GNU and PAX. It reads only headers, several times faster than `tarfile`."""

from __future__ import annotations

import mmap
import os
import struct
import zlib
from collections.abc import Callable

from pixelpipe.formats.listing import ArchiveError, Listing, normalized
from pixelpipe.storage.streams import FileSlice

BLOCK = 512
_ZEROS = bytes(BLOCK)
_HEADER = struct.Struct("100s24x12s12x8sc100s6s82x155s12x")  # name, size, checksum, kind, link, magic, prefix
_REGULAR = (b"0", b"\0", b"7")
_EXTENDED = (b"x", b"X", b"L", b"K")
_NO_DATA = (b"1", b"2", b"3", b"4", b"5", b"6")
_LARGEST_EXTENSION = 16 << 20
_LONGEST_PADDING = 16 << 20
_RECORD = 20 * BLOCK
_MAPPED = 4 << 20
_NEAR = 16 << 10  # below this size, members are cheaper to read through than to jump over


def is_header(block: bytes) -> bool:
    """Whether these 512 bytes have a tar header's checksum."""
    field = block[148:156]
    try:
        claimed = int(field.partition(b"\0")[0], 8)
    except ValueError:
        return False
    # Adler-32's low half is the sum of the bytes plus one, modulo 65521, and takes a tenth of the time of sum().
    if ((zlib.adler32(block) & 0xFFFF) + 255 - sum(field) - claimed) % 65521 == 0:
        return len(block) == BLOCK
    return len(block) == BLOCK and sum(memoryview(block).cast("b")) + 256 - sum(field) == claimed  # old signed sums


def is_tar(head: bytes) -> bool:
    return head[:BLOCK] == _ZEROS or is_header(head[:BLOCK])


class TarScanner:
    """Lists a tar, whose file is open as `descriptor`.

    A file with no path is our own, and was just written. It is mapped, which makes no system calls that would each have
    to win the GIL back during training. Other files are not: a fault would hold the GIL while it waits for the disk.
    """

    def __init__(self, descriptor: int, tar: FileSlice, advance: Callable[[int], None]) -> None:
        self._descriptor = descriptor
        self._tar = tar
        self._size = tar.length()
        self._advance = advance
        self._listing = Listing()
        self._start = 0  # of the buffer
        self._buffer: bytes | mmap.mmap = b""
        self._links: dict[int, bytes] = {}  # the target of each row that is a hard link

    def scan(self, nested: bool) -> Listing:
        """Every regular file. A hard link counts as one, since it was one where the tar was made."""
        self._scan(0, self._size, b"", nested)
        self._advance(self._size - self._start)
        if self._links:
            self._resolve_links()
        return self._listing

    def _read(self, position: int, count: int) -> bytes:
        at = position - self._start
        if at < 0 or at + count > len(self._buffer):
            self._advance(at)
            self._load(position, count, near=at - len(self._buffer) < _NEAR)
            at = position - self._start
        return self._buffer[at : at + count]

    def _load(self, position: int, count: int, near: bool) -> None:
        start = self._tar.offset + position
        if not isinstance(self._tar.file, str):
            before = start % mmap.ALLOCATIONGRANULARITY
            length = min(max(count, _MAPPED), self._size - position) + before
            self._buffer = mmap.mmap(self._descriptor, length, access=mmap.ACCESS_READ, offset=start - before)
            self._start = position - before
        else:
            self._buffer = os.pread(self._descriptor, max(count, 4 * _NEAR if near else 8 * BLOCK), start)
            self._start = position

    def _scan(self, position: int, end: int, folder: bytes, nested: bool) -> None:
        read, add, unpack = self._read, self._listing.add, _HEADER.unpack
        extended: dict[bytes, bytes] = {}
        while True:
            if position + BLOCK > end:
                raise self._error(folder, f"is cut short: it stops at byte {end:,} with no end marker")
            block = read(position, BLOCK)
            if not is_header(block):
                if block != _ZEROS or extended:
                    raise self._error(folder, f"is damaged: there is no tar header at byte {position:,}")
                position = self._skip_padding(position, end, folder)
                if position == end:
                    return
                continue
            name, digits, _, kind, link, magic, prefix = unpack(block)
            name = name.partition(b"\0")[0]
            if prefix[0] and magic == b"ustar\0":
                name = prefix.partition(b"\0")[0] + b"/" + name
            size = _number(digits)
            if extended and kind not in _EXTENDED:
                name, link = extended.get(b"path", name), extended.get(b"linkpath", link)
                size = _decimal(extended[b"size"]) if b"size" in extended else size
                kind = b"S" if any(key.startswith(b"GNU.sparse.") for key in extended) else kind
                extended = {}
            if size < 0:
                raise self._error(folder, f"is damaged: the header at byte {position:,} has no valid size")
            size = 0 if kind in _NO_DATA else size
            position += BLOCK
            if position + size > end:
                raise self._error(folder, f"is cut short: {os.fsdecode(name)} lacks {position + size - end:,} bytes")
            if kind in _REGULAR:
                name = folder + (normalized(name) if name[:1] == b"." else name)
                if nested and size >= BLOCK and name.lower().endswith(b".tar") and is_tar(read(position, BLOCK)):
                    self._listing.folders += name + b"\0"
                    self._scan(position, position + size, name + b"/", False)
                elif name[-1:] != b"/":  # how the oldest tars mark a folder
                    add(name, position, size)
                    # Kept in the index, since reading each label later would let go of the GIL for every sample.
                    if 0 < size <= 8 and name.endswith(b".cls"):
                        label = int.from_bytes(read(position, size), "little", signed=size == 8)
                        self._listing.labels.extend((position, label))
            elif kind == b"5":
                self._listing.folders += folder + normalized(name) + b"\0"
            elif kind == b"2":
                self._listing.symlinks += folder + normalized(name) + b"\0"
            elif kind in _EXTENDED:
                extended.update(self._extension(kind, position, size, folder))
            elif kind == b"1":
                self._links[len(self._listing.sizes)] = folder + normalized(link.partition(b"\0")[0])
                add(folder + normalized(name), -1, 0)
            elif kind == b"S":
                raise self._error(folder, f"holds the sparse file {os.fsdecode(name)}: make it again without --sparse")
            position += size + -size % BLOCK

    def _extension(self, kind: bytes, position: int, size: int, folder: bytes) -> dict[bytes, bytes]:
        """What a GNU or PAX header says of the next member."""
        if size > _LARGEST_EXTENSION:
            raise self._error(folder, f"is damaged: the header at byte {position:,} claims {size:,} bytes")
        data = self._read(position, size) if size else b""
        if kind in (b"L", b"K"):
            return {b"path" if kind == b"L" else b"linkpath": data.partition(b"\0")[0]}
        records, at = {}, 0
        while at < len(data) and data[at]:
            digits = data[at : at + 20].partition(b" ")[0]
            length = _decimal(digits)
            if length <= len(digits) + 1 or at + length > len(data):
                raise self._error(folder, f"is damaged: the PAX header at byte {position:,} is malformed")
            key, _, value = data[at + len(digits) + 1 : at + length - 1].partition(b"=")
            if value:
                records[key] = value
            at += length
        return records

    def _skip_padding(self, position: int, end: int, folder: bytes) -> int:
        """Past an end marker: where a tar that was appended to this one starts, or `end`."""
        marker = position
        while position + BLOCK <= end and self._read(position, BLOCK) == _ZEROS:
            position += BLOCK
            if position - marker > _LONGEST_PADDING:
                raise self._error(folder, f"has only zeros after byte {marker:,}, as an unfinished download does")
        if position + BLOCK <= end and is_header(self._read(position, BLOCK)):
            return position
        # Some writers leave rubbish in the last record, but no more than that.
        if end - position > (_RECORD if self._listing.sizes else 0):
            raise self._error(folder, f"is damaged: {end - position:,} bytes follow its end marker")
        return end

    def _resolve_links(self) -> None:
        listing, targets = self._listing, self._links
        wanted, rows = set(targets.values()), dict[bytes, int]()
        for row in range(len(listing.sizes)):
            if row in targets:
                if targets[row] not in rows:  # a link to something that is not a regular file
                    continue
                source = rows[targets[row]]
                listing.offsets[row], listing.sizes[row] = listing.offsets[source], listing.sizes[source]
            if (name := listing.name(row)) in wanted:
                rows[name] = row
        if -1 in listing.offsets:
            self._listing = kept = Listing()
            kept.folders, kept.symlinks, kept.labels = listing.folders, listing.symlinks, listing.labels
            for row, offset in enumerate(listing.offsets):
                if offset >= 0:
                    kept.add(listing.name(row), offset, listing.sizes[row])

    def _error(self, folder: bytes, fault: str) -> ArchiveError:
        return ArchiveError(f"{self._tar.name}{os.fsdecode(b'/' + folder[:-1]) if folder else ''} {fault}")


def _number(field: bytes) -> int:
    """Octal, or GNU's base 256 for 8 GiB and more. Negative if it is neither."""
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    try:
        return int(field.partition(b"\0")[0].strip() or b"0", 8)
    except ValueError:
        return -1


def _decimal(digits: bytes) -> int:
    return int(digits) if digits.isdigit() and len(digits) < 20 else -1
