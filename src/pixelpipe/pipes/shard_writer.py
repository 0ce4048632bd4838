"""Writing a shard's file, and the index that makes remote shards exact. `packing/` writes whole sets."""

from __future__ import annotations

import hashlib
import os
import tarfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from pixelpipe.formats.shard_index import Shard, dump_index
from pixelpipe.formats.tar import BLOCK
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.pipes.shard_encoding import MemberNote, member_key
from pixelpipe.sources.shards.archives import Archives, fetch_archive
from pixelpipe.sources.shards.fetching import Fetcher
from pixelpipe.sources.shards.samples import shard_samples
from pixelpipe.sources.shards.urls import Urls
from pixelpipe.storage.files import StrPath, atomic_write
from pixelpipe.storage.names import redact, scheme
from pixelpipe.storage.openers import local_path
from pixelpipe.storage.progress import progress

END = bytes(2 * BLOCK)

_AHEAD = 4
_BUFFERED = 1 << 20  # bytes
_BLANK = tarfile.TarInfo("").tobuf(tarfile.USTAR_FORMAT)
_NAME, _SIZE, _CHECKSUM = slice(0, 100), slice(124, 135), slice(148, 154)  # the parts of a header that differ
_BLANK_SUM = int(_BLANK[_CHECKSUM], 8) - sum(_BLANK[_SIZE])


class Limits(NamedTuple):
    """The most bytes and samples in a shard."""

    size: int
    samples: int | None


class Layout:
    """Decides each sample's key, and where shards end. It needs only the members' sizes."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._number = -1
        self._keys: set[str] = set()
        self._size = 0

    def place(self, key: str | None, members: Sequence[MemberNote]) -> tuple[str, int, bool]:
        """The next sample's key and size in its shard, and whether the shard before it has ended.

        A sample with no key gets its number. One with no members was skipped, and only uses its number up.
        """
        self._number += 1
        if not members:
            return "", 0, False
        key = f"{self._number:09d}" if key is None else member_key(key)
        if key in self._keys:  # a.jpg and a.png, say, which readers would merge
            key = next(free for n in count(self._number) if (free := f"{key}_{n}") not in self._keys)
        size = sum(
            (BLOCK if _has_simple_header(key, one) else len(member_header(key, one))) + padded(one.size)
            for one in members
        )
        is_full = len(self._keys) == self._limits.samples or self._size + size + len(END) > self._limits.size
        if has_ended := is_full and bool(self._keys):
            self._keys, self._size = set(), 0
        self._keys.add(key)
        self._size += size
        return key, size, has_ended


def padded(size: int) -> int:
    return size + -size % BLOCK


def _has_simple_header(key: str, member: MemberNote) -> bool:
    name = f"{key}.{member.extension}"
    return len(name) <= _NAME.stop and name.isascii() and member.size < 8**11


def member_header(key: str, member: MemberNote) -> bytes:
    name = f"{key}.{member.extension}"
    if _has_simple_header(key, member):  # tarfile would take ten times as long, and hold the GIL
        block, text, size = bytearray(_BLANK), name.encode(), b"%011o" % member.size
        block[: len(text)], block[_SIZE], block[_CHECKSUM] = text, size, b"%06o" % (_BLANK_SUM + sum(text + size))
        return bytes(block)
    header = tarfile.TarInfo(name)
    header.size = member.size
    # A long name costs PAX another kilobyte, which is much beside a few boxes. Ustar can often split it at a slash.
    if name.isascii():
        with suppress(ValueError):
            return header.tobuf(tarfile.USTAR_FORMAT)
    return header.tobuf(tarfile.PAX_FORMAT, "utf-8")


class ShardFile:
    """Writes one shard, after the first `keep` bytes that the file has. The same samples always give the same bytes."""

    def __init__(self, path: Path, keep: int = 0) -> None:
        self._file = open(path, "r+b" if keep else "w+b")  # noqa: SIM115
        self._md5 = hashlib.md5(usedforsecurity=False)
        self._waiting: list[bytes] = []
        self._buffered = 0
        self._file.truncate(keep)
        while block := self._file.read(_BUFFERED):
            self._md5.update(block)

    def write_sample(self, key: str, members: Sequence[MemberNote], contents: Sequence[bytes]) -> None:
        for member, data in zip(members, contents, strict=True):
            self.write(member_header(key, member), data, bytes(-len(data) % BLOCK))

    def write(self, *parts: bytes) -> None:
        """Buffers them, since hashing and writing each let go of the GIL, which is slow to get back."""
        self._waiting += parts
        self._buffered += sum(map(len, parts))
        if self._buffered >= _BUFFERED:
            self._flush()

    def finish(self) -> tuple[int, str]:
        """Returns its size and MD5, once it is on the disk."""
        self._waiting.append(END)
        self._flush()
        with self._file:
            self._file.flush()
            os.fsync(self._file.fileno())
            return self._file.tell(), self._md5.hexdigest()

    def close(self) -> None:
        self._file.close()

    def _flush(self) -> None:
        block, self._waiting, self._buffered = b"".join(self._waiting), [], 0
        self._file.write(block)
        self._md5.update(block)
        with suppress(AttributeError, OSError):  # Linux starts to write it out, so that `finish` has little to wait for
            os.posix_fadvise(self._file.fileno(), self._file.tell() - len(block), len(block), os.POSIX_FADV_DONTNEED)


def write_index(
    urls: StrPath | Iterable[StrPath],
    path: StrPath,
    *,
    cache: StrPath | None = None,
    storage_options: Mapping[str, object] | None = None,
    headers: Mapping[str, str] | None = None,
) -> list[Shard]:
    """Count the samples in each shard, reading it once, and write their index to the local `path`.

    Local shards are listed relative to the index, so the two can be moved or uploaded together. URLs are listed
    without their credentials.
    """
    pipe = Pipe(Urls(urls)).popen(storage_options=storage_options, headers=headers).filecache(cache)
    archives, path = Archives(pipe._node, ".webdataset()"), Path(path).expanduser()

    def measure(row: int) -> Shard:
        name, stream = archives.one(row)
        if scheme(name) == "pipe":
            raise ValueError(f"an index cannot list the command {name!r}: give the shards' URLs, or use counts=")
        samples, size = fetch_archive(
            name, stream, lambda _, index: (len(shard_samples(name, index)), index.packed_size)
        )
        local = local_path(name)
        relative = local and os.path.relpath(local, path.parent)
        return Shard(f"./{relative}" if relative and scheme(relative) else relative or redact(name), samples, size)

    shards: list[Shard] = []
    with closing(Fetcher(measure)) as fetcher, progress("Counting samples", len(pipe)) as advance:
        for row in range(len(pipe)):
            fetcher.want(range(row, min(row + _AHEAD, len(pipe))))
            shards += fetcher.get([row])
            advance(1)
    with atomic_write(path) as file:
        file.write(dump_index(shards))
    return shards
