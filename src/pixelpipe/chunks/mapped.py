"""Values that come from the decoded cache."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray

from pixelpipe.chunks.columns import Column
from pixelpipe.chunks.values import Deferred, EncodedImage
from pixelpipe.order.keys import Ints


class Lookup(NamedTuple):
    """What the cache was asked for: an N×2 key for each row, and the `files` if the rows are those, decoded."""

    keys: Ints
    files: Column | None = None


class Kept(Deferred):
    """The `value` that the cache has for a row of a lookup, or for one `field` of it."""

    __slots__ = ("field", "lookup", "row", "value")

    def __init__(self, value: Any, lookup: Lookup, row: int, field: Any = None) -> None:
        self.value = value
        self.lookup = lookup
        self.row = row
        self.field = field

    def resolve(self) -> Any:
        return self.value

    def identity(self) -> list[Any]:
        return [*self.lookup.keys[self.row].tolist(), self.field]

    def file(self) -> EncodedImage | None:
        """What it was decoded from, for a later stage that wants that decoded in another way."""
        file = None if self.lookup.files is None else self.lookup.files[self.row]
        return file if isinstance(file, EncodedImage) else None


class Mapped(Kept):
    """A tensor, whose `array` is a read-only view of the cache's file. A transform crops straight from that, and
    anything else gets a copy."""

    __slots__ = ()

    @property
    def array(self) -> NDArray[Any]:
        return self.value  # type: ignore[no-any-return]

    def resolve(self) -> torch.Tensor:
        return torch.from_numpy(self.value.copy())
