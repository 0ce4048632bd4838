"""Stored indexes: named arrays in one file, which is mapped into memory if it is large.

Format 1 is MAGIC, a little-endian 32-bit length, a JSON header of that length, and the arrays; each of these starts at
a multiple of 8. The last four bytes are the CRC-32 of the rest.
"""

from __future__ import annotations

import json
import mmap
import os
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pixelpipe.storage.files import atomic_write, made_once

Table = Mapping[str, NDArray[Any]]

MAGIC = b"pixelpipe\0\0\1"
_MAP_FROM = 4 << 20  # a mapping holds a descriptor, which a small file is not worth


def stored(places: Sequence[Path], stamp: object, build: Callable[[], Table]) -> Table:
    """The table made for `stamp`, from any of `places`. Or else one process builds it and saves it in the last."""

    def make(place: Path) -> Table:
        table = build()
        try:
            with atomic_write(place) as file:
                write(file, stamp, table)
        except OSError:  # an index only saves time, so a full or read-only disk is no reason to stop
            return table
        return load(place, stamp) or table

    return made_once(places, lambda place: load(place, stamp), make)


def write(file: IO[bytes], stamp: object, table: Table) -> None:
    columns = {name: [array.dtype.str, len(array)] for name, array in table.items()}
    header = json.dumps({"stamp": stamp, "columns": columns}).encode()
    crc = 0
    start = memoryview(MAGIC + len(header).to_bytes(4, "little") + header)
    for part in [start, *(array.data for array in table.values())]:
        for data in (part, bytes(-part.nbytes % 8)):
            file.write(data)
            crc = zlib.crc32(data, crc)
    file.write(crc.to_bytes(4, "little"))


def load(path: Path, stamp: object) -> Table | None:
    """None if the file is missing, damaged, of another format, or made for another stamp."""
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if size >= _MAP_FROM else file.read()
            table = _parse(data, stamp)
            return table if table is not None and _is_intact(file, data[-4:]) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _is_intact(file: IO[bytes], crc: bytes) -> bool:
    """Whether the file matches its CRC. A large one is checked only once, until it is written to.

    Checking it takes fifty times as long as mapping it. So one that passes gets a mark that any write destroys: the
    microseconds of its mtime are set from its CRC. They are never 0, which a copy or a disk with coarse times would
    give to any file.
    """
    status, mark = os.fstat(file.fileno()), (int.from_bytes(crc, "little") % 999_999 + 1) * 1000
    seconds, fraction = divmod(status.st_mtime_ns, 10**9)
    is_large = status.st_size >= _MAP_FROM
    if is_large and fraction == mark:
        return True
    if _crc(file, status.st_size - 4) != crc:
        return False
    if is_large:
        with suppress(OSError):  # it is somebody else's, or on a read-only disk
            os.fsync(file.fileno())  # or a power cut could keep the mark and lose the data
            os.utime(file.fileno(), ns=(status.st_atime_ns, seconds * 10**9 + mark))
    return True


def _crc(file: IO[bytes], size: int) -> bytes:
    """It reads the file and not its mapping, whose pages would then count as this process's memory."""
    file.seek(0)
    crc = 0
    while block := file.read(min(1 << 20, size - file.tell())):
        crc = zlib.crc32(block, crc)
    return crc.to_bytes(4, "little")


def _parse(data: bytes | mmap.mmap, stamp: object) -> Table | None:
    if data[:12] != MAGIC:
        return None
    position = 16 + int.from_bytes(data[12:16], "little")
    header = json.loads(data[16:position])
    if header["stamp"] != stamp:
        return None
    table = {}
    for name, (dtype, count) in header["columns"].items():
        position += -position % 8
        table[name] = np.frombuffer(data, dtype, count, position)
        position += table[name].nbytes
    return table if position + -position % 8 + 4 == len(data) else None


def texts(data: NDArray[np.uint8], bounds: NDArray[np.int64], rows: NDArray[np.int64]) -> list[str]:
    """Some of the strings that lie end to end in `data`. String i runs from `bounds[i]` to `bounds[i + 1]`."""
    view = data.data
    spans = zip(bounds[rows].tolist(), bounds[rows + 1].tolist(), strict=True)
    return [str(view[start:end], "utf-8", "surrogateescape") for start, end in spans]


def pack_names(names: Iterable[str]) -> NDArray[np.uint8]:
    """A few strings as one array: each ends with a zero byte."""
    return np.frombuffer("".join(f"{name}\0" for name in names).encode("utf-8", "surrogateescape"), np.uint8)


def unpack_names(packed: NDArray[np.uint8]) -> list[str]:
    return str(packed.data, "utf-8", "surrogateescape").split("\0")[:-1]
