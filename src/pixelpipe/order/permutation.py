"""A random permutation that is computed where it is looked at, so that its size costs almost nothing."""

from __future__ import annotations

import math

import numpy as np

from pixelpipe.order.keys import fold
from pixelpipe.types import Ints

_SORT_UP_TO = 4096  # a Feistel network over fewer items is measurably biased
_ROUNDS = 8


class Permutation:
    """A keyed bijection of `range(size)`: `Permutation(10, key)[np.arange(10)]` holds each index once.

    It is a Feistel network on a grid of about √size by √size, with a table of random numbers for each round. The grid
    has under √size cells to spare, so a value seldom lands outside the range and has to go round again.
    """

    def __init__(self, size: int, key: int) -> None:
        self._size = size
        if size <= _SORT_UP_TO:
            self._sorted: Ints | None = np.argsort(fold(key, np.arange(size)), kind="stable")
            return
        self._sorted = None
        self._width = math.isqrt(size - 1) + 1
        self._height = -(-size // self._width)
        # (rounds, width), small enough that adding a coordinate cannot overflow
        self._tables = fold(fold(key, np.arange(_ROUNDS))[:, None], np.arange(self._width)) & ((1 << 62) - 1)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, indices: Ints) -> Ints:
        if self._sorted is not None:
            return self._sorted[indices]
        values = self._shuffle_grid(indices)
        while (outside := values >= self._size).any():
            values[outside] = self._shuffle_grid(values[outside])
        return values

    def _shuffle_grid(self, cells: Ints) -> Ints:
        rows, columns = np.divmod(cells, self._width)
        for first in range(0, _ROUNDS, 2):
            rows = (rows + self._tables[first][columns]) % self._height
            columns = (columns + self._tables[first + 1][rows]) % self._width
        return np.asarray(rows * self._width + columns)


def permuted(size: int, key: int) -> Ints:
    """A whole `Permutation`, listed."""
    return Permutation(size, key)[np.arange(size)]
