"""Lazy values that come from the decoded cache."""

from __future__ import annotations

from typing import NamedTuple

import torch

from pixelpipe.chunks.columns import Column, FieldName
from pixelpipe.chunks.lazy import Lazy, Provenance, UnreadFile
from pixelpipe.types import Array, Ints


class Lookup(NamedTuple):
    """What the cache was asked for: an N×2 key for each row, and the `files` if the rows are those, decoded."""

    keys: Ints
    files: Column | None = None


class Cached(Lazy):
    """The `value` that the cache has for a row of a lookup, or for one `field` of it."""

    __slots__ = ("field", "lookup", "row", "value")

    def __init__(self, value: object, lookup: Lookup, row: int, field: FieldName = None) -> None:
        self.value = value
        self.lookup = lookup
        self.row = row
        self.field = field

    def resolve(self) -> object:
        return self.value

    def file(self) -> UnreadFile | None:
        file = None if self.lookup.files is None else self.lookup.files[self.row]
        return file if isinstance(file, UnreadFile) else None

    def as_kind(self, kind: str) -> Lazy:
        file = self.file()
        return self if file is None or file.kind == kind else file.as_kind(kind)

    def provenance(self) -> Provenance:
        return Provenance("cached", [*self.lookup.keys[self.row].tolist(), self.field])


class MappedTensor(Cached):
    """A tensor, whose `value` is a read-only view of the cache's file. A transform crops straight from that, and
    anything else gets a copy."""

    __slots__ = ()
    value: Array

    def resolve(self) -> torch.Tensor:
        return torch.from_numpy(self.value.copy())

    def planes(self) -> Array:
        return self.value
