"""Many file names, in little memory."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np

from pixelpipe.image import _core
from pixelpipe.sources.base import digest
from pixelpipe.storage.ranges import Paths, Ranges
from pixelpipe.types import Ints

BLOCK = 16384  # names that are Python's strings at one time


class Names:
    """A list of strings as two flat arrays: 8 bytes each above the text, and no reference counts to dirty in a fork."""

    def __init__(self, names: Iterable[str]) -> None:
        rest, blocks, ends, size = iter(names), [], [np.zeros(1, np.int64)], 0
        while block := list(islice(rest, BLOCK)):
            text = ("\0".join(block) + "\0").encode(errors="surrogateescape")
            ends.append(np.flatnonzero(np.frombuffer(text, np.uint8) == 0) + (size + 1))
            blocks.append(text)
            size += len(text)
        self._text = b"".join(blocks)
        self._starts = np.concatenate(ends)
        self._paths: dict[str, Paths] = {}  # by root

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, rows: Ints) -> list[str]:
        return _core.names(self._text, self._starts, np.asarray(rows, np.int64))

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self.blocks())

    def at(self, row: int) -> str:
        return self.between(row, row + 1)[0]

    def between(self, start: int, stop: int) -> list[str]:
        return _split(self._text[self._starts[start] : self._starts[min(stop, len(self))]])

    def blocks(self) -> Iterator[list[str]]:
        return (self.between(start, start + BLOCK) for start in range(0, len(self), BLOCK))

    def take(self, rows: Ints) -> Names:
        if np.array_equal(rows, np.arange(len(self))):
            return self
        return Names(chain.from_iterable(self[rows[at : at + BLOCK]] for at in range(0, len(rows), BLOCK)))

    def fingerprint(self) -> str:
        return digest(self._text)

    def ranges(self, root: str, rows: Ints) -> Ranges:
        """The files that have these names under `root`."""
        if sys.getfilesystemencoding() != "utf-8":
            prefix = os.path.join(root, "")
            return Ranges.whole([prefix + name for name in self[rows]], np.arange(len(rows)))
        if root not in self._paths:
            self._paths[root] = Paths(os.fsencode(os.path.join(root, "")), self._text, self._starts)
        return Ranges.whole(self._paths[root], rows)


def _split(text: bytes) -> list[str]:
    return text.decode(errors="surrogateescape").split("\0")[:-1]
