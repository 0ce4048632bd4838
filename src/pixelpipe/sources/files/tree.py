"""The files in a directory, a zip or a tar, folder by folder."""

from __future__ import annotations

import os
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Column, Objects, Tuples
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.formats.archive import ArchiveIndex
from pixelpipe.formats.litter import is_litter
from pixelpipe.formats.table import Table, stored
from pixelpipe.order.keys import Ints
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.files.members import member_files
from pixelpipe.sources.files.names import BLOCK, Names
from pixelpipe.sources.files.walk import Folder, Walk
from pixelpipe.storage.files import derived_paths
from pixelpipe.storage.overlap import overlapped

_WORTH_STORING = 256  # files
_NO_ROWS = np.zeros(0, np.int64)


def path_parts(path: str) -> Folder:
    return tuple(part for part in path.split("/") if part not in ("", "."))


def member_folder(path: str) -> Folder:
    """A tar in a tar is a folder, as in ImageNet. Some Windows tools write backslashes."""
    return tuple(part.removesuffix(".tar") for part in path_parts(path.replace("\\", "/")))


def member_keys(names: list[str], depth: int) -> list[str]:
    """The names that a tree gives an archive's members, if its root is `depth` folders down."""
    split = [name.replace("\\", "/").rpartition("/") for name in names]
    return [_key_prefix(parent, depth) + base for parent, _, base in split]


@lru_cache(16384)
def _key_prefix(parent: str, depth: int) -> str:
    return _prefix(member_folder(parent)[depth:])


def _prefix(folder: Folder) -> str:
    return "".join(part + "/" for part in folder)


def _in_order(folders: Iterable[Folder]) -> list[Folder]:
    """As torchvision's ImageFolder has them: by class, then by the whole path as text."""
    return sorted(folders, key=lambda folder: (folder[:1], "/".join(folder)))


@dataclass(frozen=True)
class Tree:
    """The files under the directory `root`, or under the folder `top` of the archive `root`, without litter.

    `names` are their paths from there, and `members` their rows in the archive. `folders` maps each folder, empty
    ones too, to the rows of the files directly in it. `doubts` is what the user should be warned of.
    """

    root: str
    archive: ArchiveIndex | None
    top: Folder
    names: Names
    members: Ints
    folders: Mapping[Folder, range]
    doubts: tuple[str, ...] = ()

    @staticmethod
    def of_directory(root: str, classes: bool = False) -> Tree:
        """`classes` is as for `Walk`."""
        walk = Walk(root, classes)
        listed = {folder: ("\0".join(files), len(files)) for folder, files in walk}
        folders = _ranges({folder: listed[folder][1] for folder in _in_order(listed)})

        def names() -> Iterator[str]:
            for folder, rows in folders.items():
                bases = listed.pop(folder)[0].split("\0") if rows else []
                yield from map(_prefix(folder).__add__, bases) if folder else bases

        return Tree(root, None, (), Names(names()), _NO_ROWS, folders, tuple(walk.doubts))

    @staticmethod
    def of_archive(root: str, archive: ArchiveIndex) -> Tree:
        grouped = _by_folder(archive)
        members: dict[Folder, Ints] = {}

        def names() -> Iterator[str]:
            for folder in _in_order(grouped):
                rows = np.sort(np.array(grouped.pop(folder), np.int64))
                bases = [name.replace("\\", "/").rpartition("/")[2] for name in archive.names(rows)]
                # Where an archive has a name twice, the later member wins, as it does when it is extracted.
                found = dict(zip(bases, rows.tolist(), strict=True))
                ordered = sorted(base for base in found if base and not is_litter(base))
                members[folder] = np.array([found[base] for base in ordered], np.int64)
                yield from map(_prefix(folder).__add__, ordered)

        listed = Names(names())
        folders = _ranges({folder: len(rows) for folder, rows in members.items()})
        return Tree(root, archive, (), listed, np.concatenate([_NO_ROWS, *members.values()]), folders)

    @staticmethod
    def joined(trees: Sequence[Tree]) -> Tree:
        """Trees of one disk or one archive, from the folder that holds them all, with no `folders`."""
        path, first = os.path.commonpath([tree.path for tree in trees]), trees[0]
        ways = [_prefix(path_parts(tree.path[len(path) :])) for tree in trees]
        names = Names(way + name for way, tree in zip(ways, trees, strict=True) for name in tree.names)
        root = path if first.archive is None else first.root
        members, doubts = np.concatenate([tree.members for tree in trees]), sum((tree.doubts for tree in trees), ())
        return Tree(root, first.archive, path_parts(path[len(root) :]), names, members, {}, doubts)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def path(self) -> str:
        return os.path.join(self.root, *self.top)

    # Parts of it

    def take(self, rows: Ints) -> Tree:
        """These files in this order, with no `folders`."""
        members = self.members if self.archive is None else self.members[rows]
        return replace(self, names=self.names.take(rows), members=members, folders={})

    def where(self, kept: NDArray[np.bool_] | Iterable[bool]) -> Tree:
        """The files under a mask, in the same folders."""
        mask = np.fromiter(kept, bool, len(self))
        before = np.concatenate([[0], np.cumsum(mask)])
        folders = {folder: range(before[rows.start], before[rows.stop]) for folder, rows in self.folders.items()}
        return replace(self.take(np.flatnonzero(mask)), folders=folders)

    def ending_in(self, extensions: Collection[str]) -> Tree:
        """Extensions are in lower case, with no dot before them."""
        endings = tuple(f".{extension}" for extension in extensions)
        return self.where(name.lower().endswith(endings) for name in self.names)

    def below(self, inside: Folder) -> Tree:
        """The tree of one of its folders."""
        if not inside:
            return self
        depth, cut = len(inside), len(_prefix(inside))
        spans = {folder[depth:]: rows for folder, rows in self.folders.items() if folder[:depth] == inside}
        spans = {folder: spans[folder] for folder in _in_order(spans)}
        names = Names(name[cut:] for rows in spans.values() for name in self.names.between(rows.start, rows.stop))
        folders = _ranges({folder: len(rows) for folder, rows in spans.items()})
        if self.archive is None:
            return replace(self, root=os.path.join(self.root, *inside), names=names, folders=folders)
        members = np.concatenate([_NO_ROWS, *(self.members[rows.start : rows.stop] for rows in spans.values())])
        return replace(self, top=self.top + inside, names=names, members=members, folders=folders)

    def wrappers(self, classes: Collection[str] = ()) -> Folder:
        """The folders that only wrap an archive's content, or as far as one that is among the `classes`."""
        found: Folder = ()
        while self.archive is not None and not self.folders.get(found):
            inner = {folder[len(found)] for folder in self.folders if folder[len(found) :]}
            if len(inner) != 1 or (name := inner.pop()) in classes or (found and self.folders.get((*found, name))):
                break  # inside the wrapper, a folder of images is a class
            found += (name,)
        return found

    # Reading

    def files(self, rows: Ints) -> Column:
        if self.archive is None:
            return Files(self.names.ranges(self.root, rows))
        return member_files(self.archive, self.members[rows], [])

    def stamp(self) -> str:
        """What changes whenever one of the files does."""
        if self.archive is not None:
            return self.names.fingerprint()  # what is derived from an archive has its stamp already
        blocks = overlapped(self._stamps, range(0, len(self), 16))
        return digest(self.names.fingerprint(), b"".join(blocks))

    def derived(self, purpose: str, made_for: Callable[[], list[Any]], build: Callable[[], Table]) -> Table:
        """What is worked out from the files. If they are many, it is stored until `made_for()` changes."""
        if len(self) < _WORTH_STORING:
            return build()
        if self.archive is not None:
            return self.archive.derived(f"{purpose}-{digest(self.top)}", made_for(), build)
        return stored(derived_paths(self.root, f".{purpose}"), made_for(), build)

    def _stamps(self, start: int) -> bytes:
        stamps = array("q")
        for name in self.names.between(start, start + 16):
            try:
                status = os.stat(f"{self.root}/{name}")
            except FileNotFoundError:
                stamps.append(-1)
            else:
                stamps.extend((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return stamps.tobytes()


class TreeFiles(Column):
    """A tree's files, unread."""

    def __init__(self, tree: Tree) -> None:
        self.tree = replace(tree, folders={})

    def __len__(self) -> int:
        return len(self.tree)

    def take(self, rows: Ints) -> Column:
        return self.tree.files(rows)

    def values(self) -> list[Any]:
        return self.take(np.arange(len(self))).values()


class TreeMembers(Source):
    """`(name, stream)` for each of a tree's files."""

    def __init__(self, tree: Tree) -> None:
        self._tree = replace(tree, folders={})

    def __len__(self) -> int:
        return len(self._tree)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        return Chunk({WHOLE: Tuples([Objects(self._tree.names[indices]), self._tree.files(indices)])}, keys)

    def _info(self) -> Info:
        return Info(f"directory({self._tree.path!r})")

    def fingerprint(self) -> str:
        return self._tree.names.fingerprint()


def _ranges(counts: Mapping[Folder, int]) -> dict[Folder, range]:
    folders, start = {}, 0
    for folder, count in counts.items():
        folders[folder] = range(start, start := start + count)
    return folders


def _by_folder(archive: ArchiveIndex) -> dict[Folder, array[int]]:
    parents: dict[str, array[int]] = {name: array("q") for name in archive.directories()}
    for start in range(0, len(archive), BLOCK):
        for row, name in enumerate(archive.names(np.arange(start, min(start + BLOCK, len(archive)))), start):
            parent = name.replace("\\", "/").rpartition("/")[0]
            if (rows := parents.get(parent)) is None:
                rows = parents[parent] = array("q")
            rows.append(row)
    grouped: dict[Folder, array[int]] = {}
    for parent, rows in parents.items():
        if "" not in (folder := member_folder(parent)) and not any(map(is_litter, folder)):
            grouped.setdefault(folder, array("q")).extend(rows)
    return grouped
