"""The pipes of `(name, stream)` that resources give, and the way from one back to its files by name."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Objects, Tuples
from pixelpipe.chunks.context import Context
from pixelpipe.formats.archive import ARCHIVE_EXTENSIONS, index_archive
from pixelpipe.formats.litter import is_litter
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.files.members import Members
from pixelpipe.sources.files.names import BLOCK, Names
from pixelpipe.sources.files.tree import FileIndex, Tree
from pixelpipe.types import Ints


class _DiskFiles(Source):
    """`(prefix + name, stream)` for each of a tree's files."""

    def __init__(self, tree: Tree, prefix: str, fingerprint: str) -> None:
        self.tree, self.prefix, self._fingerprint = tree, prefix, fingerprint

    def __len__(self) -> int:
        return len(self.tree)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        names = [self.prefix + name for name in self.tree.names[indices]]
        return Chunk({WHOLE: Tuples([Objects(names), self.tree.files(indices)])}, keys)

    def _info(self) -> Info:
        return Info(f"directory({self.tree.path!r})")

    def fingerprint(self) -> str:
        return self._fingerprint


def directory_members(path: str | os.PathLike[str], top: str = "") -> Pipe:
    """Every file under a directory, sorted, and named as it was in an archive that held the directory as `top`."""
    tree = Tree.of_directory(os.path.abspath(path))
    tree = tree.take(np.argsort(np.array(list(tree.names), object), kind="stable"))
    return Pipe(_DiskFiles(tree, top and f"{top}/", tree.names.fingerprint()))


def archive_members(path: Path, *, nested: bool = False, by_name: bool = False) -> Pipe:
    """Every regular file in one archive, in its own order or by name."""
    return Pipe(Members(index_archive(path, nested=nested), by_name))


def file_members(path: Path, tidy: bool) -> Pipe:
    """An archive's members in order of name, or the one file. `tidy` leaves out what listing a folder would."""
    if not path.name.lower().endswith(ARCHIVE_EXTENSIONS):
        tree = Tree(str(path.parent), None, (), Names([path.name]), np.zeros(0, np.int64), {})
        return Pipe(_DiskFiles(tree, "", digest(1)))
    members = archive_members(path, nested=True, by_name=True)
    kept = [row for row, _ in member_names(members)] if tidy else range(len(members))
    return members if len(kept) == len(members) else members.subset(kept)


def member_names(members: Pipe) -> Iterator[tuple[int, str]]:
    """The row and name of each member that is not litter."""
    for start in range(0, len(members), BLOCK):
        rows = np.arange(start, min(start + BLOCK, len(members)))
        pairs = members._node.read(rows, rows, Context()).columns[WHOLE]
        assert isinstance(pairs, Tuples)
        for row, name in enumerate(pairs.parts[0], start):
            if not any(map(is_litter, name.split("/"))):
                yield row, name


def by_name(members: Pipe, key: Callable[[str], str] = str) -> FileIndex:
    """The files of a whole resource, by name or by `key(name)`."""
    source = members._source
    if isinstance(source, _DiskFiles):
        return FileIndex(source.tree, lambda name: key(source.prefix + name))
    assert isinstance(source, Members)
    return FileIndex(Tree.of_archive(source.index.name, source.index), key)
