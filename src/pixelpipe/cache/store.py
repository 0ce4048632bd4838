"""The decoded cache, as arrays of bytes under keys. A failure to store one is never an error."""

from __future__ import annotations

import os
import time
from bisect import bisect_right
from itertools import accumulate
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from pixelpipe.cache import segments
from pixelpipe.cache.segments import Segment
from pixelpipe.image import _core
from pixelpipe.storage.errors import CancelledError
from pixelpipe.storage.files import limit_of
from pixelpipe.storage.terminal import warn
from pixelpipe.types import Ints

Entry: TypeAlias = NDArray[np.uint8]  # contiguous, with one to three axes

# A new segment is a quarter of what its writer has stored so far, so that little is set aside and never used.
_SMALLEST_SEGMENT, _LARGEST_SEGMENT = 1 << 20, 1 << 29
_FULL_SECONDS = 60.0  # how long a full cache is not asked for room again


class DecodedStore:
    """Keys are the rows of an N×2 array. Threads may share a store, and a copy in another process opens its own."""

    def __init__(self, root: Path, max_size: int | None) -> None:
        self.root = root
        self.max_size = max_size
        self._folder = root / segments.LAYOUT
        self._warned = False
        self._open()

    def __reduce__(self) -> tuple[object, ...]:
        return DecodedStore, (self.root, self.max_size)

    def _open(self) -> None:
        self._native = _core.Store(os.fsencode(self._folder))
        self._idle: list[_Writer] = []
        self._full_until = 0.0
        self._process = os.getpid()

    @property
    def is_full(self) -> bool:
        return time.monotonic() < self._full_until

    def describe(self) -> str:
        held = segments.decoded_info(self.root).size
        limit = limit_of(self._folder, self.max_size, held)
        return f"{self._folder}, which holds {held / 1e6:,.0f} MB of at most {limit / 1e6:,.0f} MB"

    def find(self, keys: Ints) -> list[Entry | None]:
        """Read-only arrays, mapped from the cache's files."""
        if self._process != os.getpid():
            self._open()
        return self._native.find(keys)

    def add(self, keys: Ints, entries: list[Entry]) -> list[Entry | None]:
        """Stores those that fit, and gives what `find` then does. Call `find` first."""
        try:
            writer = self._idle.pop()
        except IndexError:
            writer = _Writer()
        try:
            self._write(writer, keys, entries)
        except CancelledError:
            raise
        except OSError as error:
            writer.segment = None
            self._full_until = time.monotonic() + _FULL_SECONDS
            if not self._warned:
                self._warned = True
                reason = os.strerror(error.errno) if error.errno else error
                warn(
                    f"cannot write to the cache in {self._folder} ({reason}), so images not in it are decoded each time"
                )
        finally:
            self._idle.append(writer)
        return self.find(keys)

    def _write(self, writer: _Writer, keys: Ints, entries: list[Entry]) -> None:
        starts = [0, *accumulate(segments.entry_size(entry.size) for entry in entries)]
        first = 0
        while first < len(entries) and not self.is_full:
            segment = writer.segment
            room = segment.capacity - segment.used if segment is not None and segment.is_intact else 0
            stop = bisect_right(starts, starts[first] + room) - 1
            if segment is not None and stop > first:
                self._native.add(
                    segment.descriptor, segment.number, segment.used, keys[first:stop], entries[first:stop]
                )
                segment.advance(starts[stop] - starts[first])
                writer.written += starts[stop] - starts[first]
                self._native.find(keys[first : first + 1])  # which maps the segment, so that it stays
                first = stop
                continue
            size = starts[first + 1] - starts[first]
            if self.max_size is not None and size > self.max_size // 2 >= _SMALLEST_SEGMENT:
                first += 1  # one huge image does not make it full
                continue
            writer.segment = segment = None  # gives back what was left of it
            wanted = min(max(writer.written // 4, starts[-1] - starts[first], _SMALLEST_SEGMENT), _LARGEST_SEGMENT)
            writer.segment = segments.reserve(self._folder, self.max_size, size, wanted)
            if writer.segment is None:
                self._full_until = time.monotonic() + _FULL_SECONDS


class _Writer:
    """What one thread at a time writes to, since the system lets only one write to a file at once."""

    segment: Segment | None = None
    written = 0
