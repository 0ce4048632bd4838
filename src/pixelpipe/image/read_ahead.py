"""Lets the native core read files ahead on slow storage, and limits how many threads decode meanwhile."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable
from functools import partial
from queue import SimpleQueue

from pixelpipe.image import _core
from pixelpipe.storage.ranges import Container, Ranges
from pixelpipe.storage.streams import FileSlice, LazyStream, MemoryStream

storage_is_slow = _core.storage_is_slow

_this_thread = threading.local()


def streams_of(ranges: Ranges) -> list[FileSlice | MemoryStream]:
    """A stream for each row. Nothing is read until one of them is, and then on slow storage those after it are too."""
    streams = [ranges[row] for row in range(len(ranges))]
    read_together(streams)
    return streams


def read_together(streams: Iterable[object]) -> None:
    """The same for streams that exist already. Whatever is no part of a local file is passed over."""
    together = _SharedReader()
    for stream in streams:
        piece = getattr(stream, "packed", stream) if isinstance(stream, LazyStream) else stream
        if type(piece) is FileSlice and piece.ahead is None:
            piece.ahead = partial(together.read, len(together.places))
            together.places.append((piece.file, piece.offset, piece.size))


class _SharedReader:
    def __init__(self) -> None:
        self.places: list[tuple[Container, int, int]] = []
        self._reader: _core.Reader | None = None

    def read(self, row: int) -> bytes | None:
        if self._reader is None:
            self._reader = _core.Reader(Ranges.of(self.places))
        return self._reader.read(row)


class Turns:
    """Lets more threads wait for storage than may work. A task takes one of `count` turns before it first decodes an
    image or runs the user's code, and keeps it to its end."""

    def __init__(self, count: int) -> None:
        self._free: SimpleQueue[None] = SimpleQueue()
        for _ in range(count):
            self._free.put(None)

    def run(self, task: Callable[[], None]) -> None:
        _this_thread.needs = self._free
        try:
            task()
        finally:
            if _this_thread.needs is None:
                self._free.put(None)
            _this_thread.needs = None


def take_turn() -> None:
    """Waits for this thread's turn, if its task needs one and has none yet."""
    if (free := getattr(_this_thread, "needs", None)) is not None:
        free.get()
        _this_thread.needs = None
