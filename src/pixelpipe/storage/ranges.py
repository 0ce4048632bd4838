"""Many files, or parts of files, as flat arrays that the native core reads with no Python object for each."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import IO, Any, TypeAlias

import numpy as np

from pixelpipe.order.indices import joined, span
from pixelpipe.storage.streams import FileSlice, MemoryStream
from pixelpipe.types import Ints

# A path (a StampedPath, if it was indexed); an open file, which is kept alive with any lock; or bytes in memory.
Container: TypeAlias = str | IO[bytes] | bytes | memoryview


@dataclass(frozen=True, slots=True)
class Paths:
    """Path i is `prefix`, and then what lies in `text` from `starts[i]` up to a zero byte."""

    prefix: bytes
    text: Any
    starts: Ints

    def __getitem__(self, row: int) -> str:
        return os.fsdecode(self.prefix + bytes(self.text[self.starts[row] : self.starts[row + 1] - 1]))


@dataclass(slots=True)  # never changed, but a frozen one is slow to make
class Ranges:
    """Row i is `sizes[i]` bytes from `offsets[i]` of `containers[owners[i]]`. A size of -1 means all the rest.

    `offsets` and `sizes` are None if every row is a whole file. Errors call row i `name_of(ids[i])`. Where images
    have annotations, `recorded` has the height and width that those are for, or 0, and decoding checks them.
    """

    containers: Paths | Sequence[Container]
    owners: Ints
    offsets: Ints | None
    sizes: Ints | None
    name_of: Callable[[int], str]
    ids: Ints
    recorded: Ints | None = None

    @staticmethod
    def whole(paths: Paths | Sequence[str], rows: Ints) -> Ranges:
        return Ranges(paths, rows, None, None, paths.__getitem__, rows)

    @staticmethod
    def of(places: Sequence[tuple[Container, int, int]]) -> Ranges:
        """From a (container, offset, size) for each row, where no error has to name one."""
        containers, offsets, sizes = zip(*places, strict=True)
        rows = span(0, len(places))
        return Ranges(containers, rows, np.array(offsets, np.int64), np.array(sizes, np.int64), str, rows)

    def __len__(self) -> int:
        return len(self.owners)

    def name(self, row: int) -> str:
        return self.name_of(int(self.ids[row]))

    def __getitem__(self, row: int) -> FileSlice | MemoryStream:
        """A new stream of one row."""
        container = self.containers[int(self.owners[row])]
        offset = 0 if self.offsets is None else int(self.offsets[row])
        size = -1 if self.sizes is None else int(self.sizes[row])
        if isinstance(container, bytes | memoryview):
            return MemoryStream(bytes(container[offset : None if size < 0 else offset + size]), self.name(row))
        stream = FileSlice(container, offset, size, self.name(row))
        if self.recorded is not None:
            vars(stream)["recorded"] = self.recorded[row]
        return stream

    def take(self, rows: Ints) -> Ranges:
        offsets = None if self.offsets is None else self.offsets[rows]
        sizes = None if self.sizes is None else self.sizes[rows]
        recorded = None if self.recorded is None else self.recorded[rows]
        return Ranges(self.containers, self.owners[rows], offsets, sizes, self.name_of, self.ids[rows], recorded)

    @staticmethod
    def concat(parts: Sequence[Ranges]) -> Ranges:
        first, count = parts[0], sum(map(len, parts))
        offsets = joined(np.zeros(len(part), np.int64) if part.offsets is None else part.offsets for part in parts)
        sizes = joined(np.full(len(part), -1) if part.sizes is None else part.sizes for part in parts)
        recorded = None
        if any(part.recorded is not None for part in parts):
            known = (np.zeros((len(part), 2), np.int64) if part.recorded is None else part.recorded for part in parts)
            recorded = joined(shapes.ravel() for shapes in known).reshape(-1, 2)
        if all(part.containers is first.containers and part.name_of == first.name_of for part in parts):
            owners, ids = joined(part.owners for part in parts), joined(part.ids for part in parts)
            return replace(first, owners=owners, offsets=offsets, sizes=sizes, ids=ids, recorded=recorded)
        containers = [part.containers[owner] for part in parts for owner in part.owners.tolist()]
        names = [(part.name_of, number) for part in parts for number in part.ids.tolist()]
        rows = span(0, count)
        return Ranges(containers, rows, offsets, sizes, lambda i: names[i][0](names[i][1]), rows, recorded)
