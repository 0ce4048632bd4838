"""A tensor that lies in the decoded cache."""

from __future__ import annotations

from typing import Any

import torch
from numpy.typing import NDArray

from pixelpipe.chunks.values import Deferred
from pixelpipe.order.keys import Ints


class Mapped(Deferred):
    """`array` is a read-only view of the cache's file. A transform crops straight from it, and others get a copy.

    It is the `field` of the entry whose key is `keys[row]`.
    """

    __slots__ = ("_field", "_keys", "_row", "array")

    def __init__(self, array: NDArray[Any], keys: Ints, row: int, field: Any = None) -> None:
        self.array = array
        self._keys, self._row, self._field = keys, row, field

    def resolve(self) -> torch.Tensor:
        return torch.from_numpy(self.array.copy())

    def identity(self) -> list[Any]:
        return [*self._keys[self._row].tolist(), self._field]
