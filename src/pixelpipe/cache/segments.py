"""Room on disk for the decoded cache, which any number of processes share.

Entries lie in segments. Each is made at its full size under the folder's lock, so that everyone counts it, and is then
filled by one writer. A process holds a shared lock on those that it uses, and the others go when room is needed, the
least recently used first. native/run/store.h describes what is in the files.
"""

from __future__ import annotations

import fcntl
import os
import re
import secrets
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pixelpipe.storage.file_cache import cache_dir
from pixelpipe.storage.files import StrPath, limit_of, lock, state_dir, try_lock

LAYOUT = "decoded-1"  # the number is the format's version
BLOCK = 64  # entries start at multiples of this, with a header of this size
_RECORD = np.dtype([("key", "u8"), ("segment", "u4"), ("block", "u4")])
_SEGMENT = re.compile(r"[0-9a-f]{8}\.segment")


def decoded_root(dir: StrPath | None = None) -> Path:
    """The folder that was given, or else the file cache's, or else the user's own."""
    return cache_dir(dir) or state_dir()


def entry_size(size: int) -> int:
    """What so many bytes take in a segment."""
    return BLOCK + -(-size // BLOCK) * BLOCK


class Segment:
    """A new segment, open for writing. What was not used of it is given back when it is dropped."""

    def __init__(self, folder: Path, capacity: int) -> None:
        self.number = secrets.randbits(32)
        while (path := folder / f"{self.number:08x}.segment").exists():
            self.number = secrets.randbits(32)
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
        self.capacity = capacity
        self._used = [0]
        weakref.finalize(self, _close, self.descriptor, path, self._used, os.getpid())
        try_lock(self.descriptor, fcntl.LOCK_SH)
        os.ftruncate(self.descriptor, capacity)

    @property
    def used(self) -> int:
        return self._used[0]

    @property
    def is_intact(self) -> bool:
        """False once it is removed or cut short. Writing on would put zeros in entries that were checked already."""
        status = os.fstat(self.descriptor)
        return status.st_nlink > 0 and status.st_size == self.capacity

    def advance(self, size: int) -> None:
        self._used[0] += size


def _close(descriptor: int, path: Path, used: list[int], owner: int) -> None:
    if os.getpid() == owner:  # a forked child inherits this finaliser
        with suppress(OSError):
            os.ftruncate(descriptor, min(used[0], os.fstat(descriptor).st_size)) if used[0] else path.unlink()
    os.close(descriptor)


def reserve(folder: Path, max_size: int | None, least: int, wanted: int) -> Segment | None:
    """A segment of `least` to `wanted` bytes, for entries of about `least`. None if there is no room for one."""
    with lock(folder / "folder"):
        found = _survey(folder)
        limit = limit_of(folder, max_size, held := _size(folder, found))
        wanted = max(least, min(wanted, limit // 8))  # so that a small cache has room for several writers
        listing = wanted // least * _RECORD.itemsize
        if least + listing <= limit < held + wanted + listing:
            held -= _evict(folder, found, held + wanted + listing - limit)
        capacity = min(wanted, limit - held - listing)
        return Segment(folder, capacity) if capacity >= least else None


def _survey(folder: Path) -> dict[Path, os.stat_result]:
    found = {}
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(folder) as entries:
        for entry in entries:
            if _SEGMENT.fullmatch(entry.name):
                with suppress(FileNotFoundError):
                    found[Path(entry.path)] = entry.stat()
    return found


def _size(folder: Path, found: dict[Path, os.stat_result]) -> int:
    index = folder / "index"
    return sum(status.st_size for status in found.values()) + (index.stat().st_size if index.exists() else 0)


def _evict(folder: Path, found: dict[Path, os.stat_result], size: float) -> int:
    """With the folder's lock, removes segments that nobody uses. Gives the bytes that were freed."""
    before, count, freed = _size(folder, found), len(found), 0
    for path in sorted(found, key=lambda path: found[path].st_mtime_ns):
        if freed >= size:
            break
        with suppress(FileNotFoundError, PermissionError), open(path, "r+b") as file:
            if try_lock(file.fileno(), fcntl.LOCK_EX):
                path.unlink()
                freed += found.pop(path).st_size
    if len(found) < count or not found:
        _drop_from_index(folder / "index", [int(path.stem, 16) for path in found])
    return before - _size(folder, found)


def _drop_from_index(index: Path, kept: list[int]) -> None:
    """An entry that is listed meanwhile may be lost, and is then decoded again."""
    with suppress(FileNotFoundError):
        if not kept:
            return index.unlink()
        data = index.read_bytes()
        records = np.frombuffer(data, _RECORD, len(data) // _RECORD.itemsize)
        shorter = index.with_name("index.part")
        shorter.write_bytes(records[np.isin(records["segment"], kept)].tobytes())
        shorter.replace(index)


@dataclass(frozen=True)
class DecodedInfo:
    dir: Path
    entries: int
    size: int


def decoded_info(dir: StrPath | None = None) -> DecodedInfo:
    """What the decoded cache holds. `size` is in bytes, and counts the room that running processes have set aside."""
    folder = decoded_root(dir) / LAYOUT
    index = folder / "index"
    entries = index.stat().st_size // _RECORD.itemsize if index.exists() else 0
    return DecodedInfo(folder, entries, _size(folder, _survey(folder)))


def clear_decoded(dir: StrPath | None = None) -> DecodedInfo:
    """Remove every segment that is not in use, and no other file. Returns what was removed."""
    before = decoded_info(dir)
    if before.dir.is_dir():
        with lock(before.dir / "folder"):
            _evict(before.dir, _survey(before.dir), float("inf"))
    after = decoded_info(dir)
    return DecodedInfo(before.dir, max(0, before.entries - after.entries), max(0, before.size - after.size))
