"""A column of a metadata file, whose text may be paths."""

from __future__ import annotations

from dataclasses import dataclass

from pixelpipe.chunks.columns import Column, Objects
from pixelpipe.order.indices import span
from pixelpipe.storage.paths import mark_paths
from pixelpipe.types import Ints


@dataclass(frozen=True)
class PathColumn(Column):
    """Marks the paths in the rows that are read as coming from `source`, so that they lead only into its folder."""

    column: Column
    source: str
    where: str

    def __len__(self) -> int:
        return len(self.column)

    def take(self, rows: Ints) -> Objects:
        return Objects([mark_paths(value, self.source, self.where) for value in self.column.take(rows)])

    def values(self) -> list[object]:
        return self.take(span(0, len(self))).values()
