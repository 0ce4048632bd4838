"""The end of a remote file, where a format such as Parquet keeps its table of contents."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from pixelpipe.storage.errors import TransientError
from pixelpipe.storage.origin import BLOCK, Origin, Reply, Version
from pixelpipe.storage.transfer import Transfer


class TailOrigin(Origin):
    """A file's size in eight bytes, and then `choose(size, last)`, where `last(n)` fetches the file's last n bytes.

    As an origin of its own, it is retried and cached like any file.
    """

    def __init__(self, whole: Origin, choose: Callable[[int, Callable[[int], bytes]], bytes]) -> None:
        super().__init__(whole.name)
        self.identity = f"{whole.identity}#tail"
        self._whole = whole
        self._choose = choose

    def version(self, patience: float | None = None) -> Version:
        return _of_tail(self._whole.version(patience))

    @contextmanager
    def request(self, offset: int, end: int | None = None) -> Iterator[Reply]:
        version = self._whole.version()
        if (size := version.size) is None:  # only reading it through can tell
            size = sum(map(len, Transfer(self._whole).blocks()))
        chosen = self._choose(size, partial(self._last, version, size))
        yield Reply(_of_tail(version), 0, partial(io.BytesIO(size.to_bytes(8, "little") + chosen).read, BLOCK))

    def _last(self, version: Version, size: int, count: int) -> bytes:
        start, data = size - count, bytearray()
        if not count:
            return b""
        with self._whole.request(start, size) as reply:
            position = reply.offset  # a server that has no ranges starts at 0
            while block := reply.read():
                data += block[max(start - position, 0) :]
                position += len(block)
        if reply.version.differs(version) or position != size:
            raise TransientError(f"cannot fetch the end of {self.name}: it was cut short, or has just changed")
        return bytes(data)


def _of_tail(version: Version) -> Version:
    """The tail has a size of its own, so the file's size goes into the tag."""
    if version == Version():
        return version
    return Version(None, f"{version.size} {version.tag or version.time}")
