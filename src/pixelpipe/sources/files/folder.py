"""The images in a directory, a zip or a tar, with their labels and other fields."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Column, Columns, Texts
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.errors import SampleError
from pixelpipe.fields import IMAGE, KEY, LABEL, Schema
from pixelpipe.formats.archive import ArchiveIndex
from pixelpipe.formats.table import Table, pack_names, unpack_names
from pixelpipe.order.keys import Ints
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.files.labelling import Samples
from pixelpipe.sources.files.location import Location
from pixelpipe.sources.files.members import member_files
from pixelpipe.sources.files.names import Names
from pixelpipe.sources.files.tree import member_keys

_FORMAT = 2  # of the table stored beside an archive's index; raise it when what it would hold changes


@dataclass(eq=False, repr=False)
class Folder(Source):
    """The images are `names` under the directory `root`, or else the members of `archive` that `table` lists.

    `faults` says, for a field, why it cannot be read in some of the rows.
    """

    path: str
    root: str
    archive: ArchiveIndex | None
    table: Table
    names: Names | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    faults: Mapping[str, Mapping[int, str]] = field(default_factory=dict)

    @staticmethod
    def of(path: str, samples: Samples) -> Folder:
        tree = samples.images
        names = tree.names if tree.archive is None else None  # an archive's index has the names already
        table = _as_table(samples)
        return Folder(path, tree.root, tree.archive, table, names, samples.columns, samples.kinds, samples.faults)

    @staticmethod
    def stored(path: str, location: Location, options: str, survey: Callable[[], Samples]) -> Folder:
        """For images and labels alone. An archive is surveyed once, so opening it again takes no time per sample."""
        if location.archive is None:
            return Folder.of(path, survey())
        table = location.archive.derived(f"folder-{options}", [_FORMAT, path], lambda: _as_table(survey()))
        return Folder(path, location.root, location.archive, table)

    @property
    def doubts(self) -> list[str]:
        """What the user should be warned of."""
        return unpack_names(self.table["doubts"])

    def __len__(self) -> int:
        return len(self.table["rows"] if self.names is None else self.names)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        columns: Columns
        if self.names is not None:
            columns = {KEY: Texts(self.names[indices]), IMAGE: Files(self.names.ranges(self.root, indices))}
        else:
            assert self.archive is not None
            rows = self.table["rows"][indices]
            names = self.archive.names(rows)
            columns = {
                KEY: Texts(member_keys(names, int(self.table["depth"][0]))),
                IMAGE: member_files(self.archive, rows, names),
            }
        if len(self.table["labels"]):
            columns[LABEL] = Arrays(self.table["labels"], indices)
        for name, column in self.columns.items():
            if context.wants(name):
                columns[name] = column.take(indices) if isinstance(column, Column) else Arrays(column, indices)
        chunk = Chunk(columns, keys)
        if faults := [faults for name, faults in self.faults.items() if faults and context.wants(name)]:
            read = list(enumerate(indices.tolist()))
            chunk.fail({row: SampleError(why[index]) for why in faults for row, index in read if index in why})
        return chunk

    def _info(self) -> Info:
        fields = frozenset({KEY, IMAGE, *[LABEL][: len(self.table["labels"])], *self.columns})
        return Info(
            f"folder({self.path!r})", Schema(fields, self.kinds), unpack_names(self.table["categories"]) or None
        )

    def fingerprint(self) -> str:
        return unpack_names(self.table["fingerprint"])[0]


def _as_table(samples: Samples) -> Table:
    """`labels` is empty if there are none, and `rows` if the samples are not in an archive."""
    tree = samples.images
    return {
        "rows": tree.members.astype(np.uint32),
        "labels": np.array(() if samples.labels is None else samples.labels, np.int32),
        "depth": np.array([len(tree.top)], np.int64),
        "categories": pack_names(name.replace("\0", "") for name in samples.categories or ()),
        "doubts": pack_names([*tree.doubts, *samples.doubts]),
        "fingerprint": pack_names([digest(tree.names.fingerprint(), samples.labels)]),
    }
