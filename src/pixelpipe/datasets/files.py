"""Pipes of `(name, stream)`: opening them, looking their members up by name, and making columns of them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Column, Objects, Ragged, Tuples
from pixelpipe.chunks.context import Context
from pixelpipe.formats import text
from pixelpipe.formats.archive import index_archive
from pixelpipe.formats.litter import is_litter
from pixelpipe.order.keys import Ints
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.base import Source
from pixelpipe.sources.files.members import Members
from pixelpipe.sources.files.tree import Tree, TreeMembers
from pixelpipe.sources.gather import Named
from pixelpipe.sources.node import Node
from pixelpipe.storage.streams import FileSlice, read_all

__all__ = ["ByName", "Ragged", "Streams", "called", "lines", "open_file", "open_tree", "ragged"]

_ARCHIVES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")


def open_file(path: Path, tidy: bool) -> Pipe:
    """An archive's members in order of name, or the one file. `tidy` leaves out what listing a folder would."""
    if not path.name.lower().endswith(_ARCHIVES):
        return Pipe(_OneFile(path))
    members = archive_members(str(path), nested=True, by_name=True)
    if not tidy:
        return members
    kept = np.fromiter((row for row, _ in _without_litter(members)), np.int64)
    return members if len(kept) == len(members) else members.subset(kept)


def _without_litter(members: Pipe) -> Iterator[tuple[int, str]]:
    for start in range(0, len(members), 4096):
        names, _ = _columns(members._node, np.arange(start, min(start + 4096, len(members))))
        for row, name in enumerate(names, start):
            if not any(map(is_litter, name.split("/"))):
                yield row, name


def open_tree(path: Path, top: str = "") -> Pipe:
    """The files in a folder, named as they were in an archive that held the folder as `top`."""
    members = directory_members(path)
    return Pipe(_Prefixed(members, f"{top}/")) if top else members


class _OneFile:
    """Gives a new stream at each read, so that a second pass starts from the beginning."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def __len__(self) -> int:
        return 1

    def __getitem__(self, row: int) -> tuple[str, FileSlice]:
        return self._path.name, FileSlice(str(self._path))


class _Prefixed(Named):
    def __init__(self, members: Pipe, prefix: str) -> None:
        super().__init__(members._node, members._node.info.name)
        self.prefix = prefix

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        names, streams = _columns(self.nodes[0], indices)
        return Chunk({WHOLE: Tuples([Objects([self.prefix + name for name in names]), streams])}, keys)


def directory_members(path: str | os.PathLike[str]) -> Pipe:
    """An indexed pipe of `(relative name, stream)` for every file under a directory, sorted by name."""
    tree = Tree.of_directory(os.path.abspath(path))
    return Pipe(TreeMembers(tree.take(np.argsort(np.array(list(tree.names), object), kind="stable"))))


def archive_members(archive: Any, *, nested: bool = False, by_name: bool = False) -> Pipe:
    """An indexed pipe of every regular file in one archive, in its own order or by name."""
    return Pipe(Members(index_archive(archive, nested=nested), by_name))


class ByName:
    """The members of a pipe, by name or by `key(name)`. Hidden files, litter and empty keys are left out."""

    def __init__(self, members: Pipe, key: Callable[[str], str] = str) -> None:
        self._members = members
        # Of two files with one key, the one nearer the top wins: a backup in a subfolder must not shadow the original.
        deepest_first = sorted(_without_litter(members), key=lambda member: -member[1].count("/"))
        self._rows = {key(name): row for row, name in deepest_first}
        self._rows.pop("", None)

    def __contains__(self, name: str) -> bool:
        return name in self._rows

    def names(self, start: str = "", end: str | tuple[str, ...] = "") -> list[str]:
        """The names that start and end so, sorted. The case of the ending does not matter."""
        return sorted(name for name in self._rows if name.startswith(start) and name.lower().endswith(end))

    def streams(self, names: Iterable[str]) -> Streams:
        """A column of these members. One that is missing is an error now, and not in the middle of an epoch."""
        names = list(names)
        missing = [name for name in names if name not in self._rows]
        if missing:
            others = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise FileNotFoundError(
                f"{self._members._source.info.name} lacks {missing[0]}{others}; the copy is incomplete, so restore it"
            )
        return Streams(self._members, np.array([self._rows[name] for name in names], np.int64))

    def members(self, names: Iterable[str]) -> Pipe:
        """The pipe of just these members."""
        return self._members.subset([self._rows[name] for name in names])

    def stream(self, name: str) -> Any:
        return self.streams([name])[0]

    def read(self, name: str) -> bytes:
        return read_all(self.stream(name))

    def lines(self, name: str) -> list[str]:
        return lines(self.stream(name))


def called(pipe: Pipe, name: str) -> Pipe:
    """Errors and plans then give this name, and not the columns or the archive that the pipe is made of."""
    return pipe._on(Named(pipe._source, name)) if isinstance(pipe._source, Source) else pipe


def lines(stream: Any) -> list[str]:
    """The lines that are not blank, stripped."""
    return text.lines(read_all(stream), getattr(stream, "name", "a list"))


def _columns(members: Node, rows: Ints) -> Sequence[Column]:
    """The names and the streams of these members."""
    pairs = members.samples("a resource").read(rows, rows, Context()).columns.get(WHOLE, Objects([]))
    return pairs.parts if isinstance(pairs, Tuples) else [Objects([pair[part] for pair in pairs]) for part in (0, 1)]


class Streams(Column):
    """A column of members, 8 bytes each. Every read makes new streams, so readers share no position."""

    def __init__(self, members: Pipe, rows: Ints) -> None:
        self._members = members
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Ints) -> Column:
        return _columns(self._members._node, self.rows[rows])[1]

    def __getitems__(self, rows: Sequence[int]) -> list[Any]:
        return self.take(np.asarray(rows, np.int64)).values()

    def values(self) -> list[Any]:
        return self.take(np.arange(len(self))).values()


def ragged(groups: Sequence[Any], dtype: DTypeLike, *shape: int) -> Ragged:
    """A column with a tensor for each group, of shape (len(group), *shape)."""
    values = np.array([value for group in groups for value in group], dtype).reshape(-1, *shape)
    return Ragged(values, np.cumsum([0, *map(len, groups)]))
