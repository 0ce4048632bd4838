"""The files in one archive."""

from __future__ import annotations

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Column, Objects, Tuples
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.formats.archive import ArchiveIndex
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.storage.names import COMMAND, UntrustedName
from pixelpipe.storage.ranges import Ranges
from pixelpipe.types import Ints


def member_files(index: ArchiveIndex, rows: Ints, names: list[str]) -> Column:
    """These members, with their `names` if known. The core reads them in place, unless a zip has compressed some."""
    table = index.table
    if len(table["packing"]) and np.count_nonzero(table["packing"].reshape(-1, 3)[rows, 0]):
        return Objects(index.streams(rows, names))
    offsets, sizes = table["offsets"][rows].astype(np.int64) + index.plain.offset, table["sizes"][rows].astype(np.int64)

    def name_of(row: int) -> str:
        return f"{index.name}/{index.names(np.array([row]))[0]}"

    return Files(
        Ranges([index.plain.file], np.zeros(len(rows), np.int64), offsets, sizes, name_of, rows.astype(np.int64))
    )


class Members(Source):
    """`(name, stream)` for every regular file, in the archive's order or by name."""

    def __init__(self, index: ArchiveIndex, by_name: bool = False) -> None:
        self.index = index
        self._by_name = by_name

    def __len__(self) -> int:
        return len(self.index)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        rows = self.index.sorted_rows[indices] if self._by_name else indices
        names = self.index.names(rows)
        marked = [UntrustedName(name) if name.startswith(COMMAND) else name for name in names]
        return Chunk({WHOLE: Tuples([Objects(marked), member_files(self.index, rows, names)])}, keys)

    def _info(self) -> Info:
        return Info(f"members({self.index.name!r})")

    def fingerprint(self) -> str:
        return digest(self.index.fingerprint(), self._by_name)
