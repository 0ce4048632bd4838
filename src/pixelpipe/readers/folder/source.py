"""The source behind `pp.folder`, and the description of its samples that it is made from."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Column, Columns, Texts
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.errors import SampleError
from pixelpipe.fields import IMAGE, KEY, LABEL, Schema
from pixelpipe.formats.archive import ArchiveIndex
from pixelpipe.formats.problems import is_collecting
from pixelpipe.formats.table import Table, pack_names, unpack_names
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.files.location import Location
from pixelpipe.sources.files.members import member_files
from pixelpipe.sources.files.names import Names
from pixelpipe.sources.files.tree import Tree, member_keys
from pixelpipe.types import Array, Ints

_FORMAT = 3  # of the table stored beside an archive's index; raise it when what it would hold changes


@dataclass
class FolderContents:
    """The images to read, in order, with what is known of them."""

    images: Tree
    labels: Ints | None = None
    categories: list[str] | None = None
    columns: dict[str, Column | Array] = field(default_factory=dict)  # of other fields
    kinds: dict[str, str] = field(default_factory=dict)
    faults: dict[str, dict[int, str]] = field(default_factory=dict)  # why a field cannot be read in some rows
    doubts: list[str] = field(default_factory=list)  # what the user should be warned of


@dataclass(eq=False, repr=False)
class FolderSource(Source):
    """The images are `names` under the directory `root`, or else the members of `archive` that `table` lists.

    The other attributes are as in `FolderContents`.
    """

    path: str
    root: str
    archive: ArchiveIndex | None
    table: Table
    names: Names | None = None
    columns: Mapping[str, Column | Array] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    faults: Mapping[str, Mapping[int, str]] = field(default_factory=dict)

    @staticmethod
    def of(path: str, contents: FolderContents) -> FolderSource:
        tree = contents.images
        names = tree.names if tree.archive is None else None  # an archive's index has the names already
        table, columns = _as_table(contents), contents.columns
        return FolderSource(path, tree.root, tree.archive, table, names, columns, contents.kinds, contents.faults)

    @staticmethod
    def stored(path: str, location: Location, options: str, build: Callable[[], FolderContents]) -> FolderSource:
        """For images and labels alone. An archive is listed once, so opening it again takes no time per sample."""
        if location.archive is None or is_collecting():
            return FolderSource.of(path, build())
        table = location.archive.derived(f"folder-{options}", [_FORMAT, path], lambda: _as_table(build()))
        return FolderSource(path, location.root, location.archive, table)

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
        if self.faults and (faults := [one for name, one in self.faults.items() if one and context.wants(name)]):
            read = list(enumerate(indices.tolist()))
            chunk.fail({row: SampleError(causes[index]) for causes in faults for row, index in read if index in causes})
        return chunk

    def _info(self) -> Info:
        fields = {KEY, IMAGE, *self.columns} | ({LABEL} if len(self.table["labels"]) else set())
        categories = unpack_names(self.table["categories"]) or None
        return Info(f"folder({self.path!r})", Schema(frozenset(fields), self.kinds), categories)

    def fingerprint(self) -> str:
        return unpack_names(self.table["fingerprint"])[0]


def _as_table(contents: FolderContents) -> Table:
    """`labels` is empty if there are none, and `rows` if the images are not in an archive."""
    tree = contents.images
    return {
        "rows": tree.members.astype(np.uint32),
        "labels": np.array(() if contents.labels is None else contents.labels, np.int32),
        "depth": np.array([len(tree.top)], np.int64),
        "categories": pack_names(name.replace("\0", "") for name in contents.categories or ()),
        "doubts": pack_names([*tree.doubts, *contents.doubts]),
        "fingerprint": pack_names([digest(tree.names.fingerprint(), contents.labels)]),
    }
