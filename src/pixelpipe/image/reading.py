"""Read-ahead, as far as it shows in Python. The core decides when to read ahead, and does it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property, partial

from pixelpipe.image import _core
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import FileSlice, MemoryStream

__all__ = ["Turns", "storage_is_slow", "streams_of", "take_turn"]

storage_is_slow = _core.storage_is_slow

_PATIENCE = 2.0  # seconds to wait for a turn, whose holder may be waiting for a lock that this thread has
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
    """Lets more threads wait for storage than may decode: a task takes one of `count` turns when it starts to decode,
    and keeps it until it ends."""

    def __init__(self, count: int) -> None:
        self._free = threading.Semaphore(count)

    def run(self, task: Callable[[], None]) -> None:
        taken: list[bool] = []
        _this_thread.take = lambda: taken.append(self._free.acquire(timeout=_PATIENCE))
        try:
            task()
        finally:
            _this_thread.take = None
            if any(taken):
                self._free.release()


def take_turn() -> None:
    """Waits for this thread's turn to decode, if its task needs one and has none yet."""
    if take := getattr(_this_thread, "take", None):
        _this_thread.take = None
        take()
