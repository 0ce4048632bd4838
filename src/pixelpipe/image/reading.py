"""Read-ahead, as far as it shows in Python. The core decides when to read ahead, and does it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property, partial
from queue import SimpleQueue

from pixelpipe.image import _core
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import FileSlice, MemoryStream

__all__ = ["Turns", "storage_is_slow", "streams_of", "take_turn"]

storage_is_slow = _core.storage_is_slow

_this_thread = threading.local()


def streams_of(ranges: Ranges) -> list[FileSlice | MemoryStream]:
    """A stream for each row. Nothing is read until one of them is, and then on slow storage those after it are too."""
    streams, together = [ranges[row] for row in range(len(ranges))], _Together(ranges)
    for row, stream in enumerate(streams):
        if isinstance(stream, FileSlice):
            stream.ahead = partial(together.read, row)
    return streams


class _Together:
    def __init__(self, ranges: Ranges) -> None:
        self._ranges = ranges

    @cached_property
    def _reader(self) -> _core.Reader:
        return _core.Reader(self._ranges)

    def read(self, row: int) -> bytes | None:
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
