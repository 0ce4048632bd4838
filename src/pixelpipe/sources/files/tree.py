"""The files in a directory, a zip or a tar, folder by folder."""

from __future__ import annotations

import os
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import IO

import numpy as np
from numpy.typing import NDArray

from pixelpipe.chunks.columns import Column, Objects
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import Call
from pixelpipe.formats import text
from pixelpipe.formats.archive import ArchiveIndex
from pixelpipe.formats.litter import is_litter
from pixelpipe.formats.problems import is_collecting
from pixelpipe.formats.table import Table, stored
from pixelpipe.sources.base import digest
from pixelpipe.sources.files.members import member_files
from pixelpipe.sources.files.names import BLOCK, Names
from pixelpipe.sources.files.walk import Folder, Walk
from pixelpipe.storage.files import derived_paths
from pixelpipe.storage.overlap import overlapped
from pixelpipe.storage.streams import Readable, read_all
from pixelpipe.types import Ints

_WORTH_STORING = 256  # files
_NO_ROWS = np.zeros(0, np.int64)


def path_parts(path: str) -> Folder:
    return tuple(part for part in path.split("/") if part not in ("", "."))


def member_folder(path: str) -> Folder:
    """A member's path in parts. A tar in a tar is a folder, as in ImageNet, and Windows tools write backslashes."""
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
    """Sorts folders as torchvision's ImageFolder does: by class, then by the whole path as text."""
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
        """Lists a directory. `classes` is as for `Walk`."""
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
        """Joins trees of one disk or one archive, under the folder that holds them all, with no `folders`."""
        path, first = os.path.commonpath([tree.path for tree in trees]), trees[0]
        prefixes = [_prefix(path_parts(tree.path[len(path) :])) for tree in trees]
        names = Names(prefix + name for prefix, tree in zip(prefixes, trees, strict=True) for name in tree.names)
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
        """The files for which `kept` is true, in the same folders."""
        mask = np.fromiter(kept, bool, len(self))
        before = np.concatenate([[0], np.cumsum(mask)])
        folders = {folder: range(before[rows.start], before[rows.stop]) for folder, rows in self.folders.items()}
        return replace(self.take(np.flatnonzero(mask)), folders=folders)

    def ending_in(self, extensions: Collection[str]) -> Tree:
        """The files with one of these extensions, which are given in lower case and with no dot."""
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
        """A new stream for each of these files, so that readers share no position."""
        if self.archive is None:
            return Files(self.names.ranges(self.root, rows))
        return member_files(self.archive, self.members[rows], [])

    def stamp(self) -> str:
        """A digest that changes whenever one of the files does."""
        if self.archive is not None:
            return self.names.fingerprint()  # what is derived from an archive has its stamp already
        blocks = overlapped(self._stamps, range(0, len(self), 16))
        return digest(self.names.fingerprint(), b"".join(blocks))

    def derived(self, purpose: str, made_for: Callable[[], list[object]], build: Callable[[], Table]) -> Table:
        """The table that `build` makes from the files. If they are many, it is stored until `made_for()` changes."""
        if len(self) < _WORTH_STORING or is_collecting():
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
    """A tree's files, unread.

    With `sizes` (N×2 heights and widths, or 0), each image is compared with its size as it is decoded. With `decode`,
    a file that is kept becomes what that function makes of it.
    """

    def __init__(
        self, tree: Tree, sizes: Ints | None = None, decode: Callable[[Readable], object] | None = None
    ) -> None:
        self.tree = replace(tree, folders={})
        self.sizes = None if sizes is None else sizes * sizes.all(1, keepdims=True)
        self.decode = decode

    def __len__(self) -> int:
        return len(self.tree)

    def take(self, rows: Ints) -> Column:
        files = self.tree.files(rows)
        if self.sizes is not None and isinstance(files, Files):
            files = Files(replace(files.ranges, recorded=self.sizes[rows]))
        return files if self.decode is None else Objects([Call(self.decode, file) for file in files])

    def values(self) -> list[Readable | Call]:
        return self.take(np.arange(len(self))).values()


class FileIndex:
    """Looks a tree's files up by their exact names, or by `key(name)`. Those with an empty key are left out."""

    def __init__(self, tree: Tree, key: Callable[[str], str] = str) -> None:
        self._tree = tree
        self._rows = {key(name): row for row, name in enumerate(tree.names)}
        if len(self._rows) < len(tree):  # the one nearer the top wins, so that a backup does not shadow its original
            deepest_first = sorted(enumerate(tree.names), key=lambda file: -file[1].count("/"))
            self._rows = {key(name): row for row, name in deepest_first}
        self._rows.pop("", None)

    def __contains__(self, name: str) -> bool:
        return name in self._rows

    def names(self, start: str = "", end: str | tuple[str, ...] = "") -> list[str]:
        """The names that start and end so, sorted. The case of the ending does not matter."""
        return sorted(name for name in self._rows if name.startswith(start) and name.lower().endswith(end))

    def take(self, names: Iterable[str]) -> Tree:
        """These files. One that is missing is an error now, and not in the middle of an epoch."""
        names = list(names)
        if missing := [name for name in names if name not in self._rows]:
            more = f" and {len(missing) - 1} more" if len(missing) > 1 else ""
            raise FileNotFoundError(
                f"{self._tree.path} lacks {missing[0]}{more}; the copy is incomplete, so restore it"
            )
        return self._tree.take(np.array([self._rows[name] for name in names], np.int64))

    def column(self, names: Iterable[str]) -> TreeFiles:
        return TreeFiles(self.take(names))

    def stream(self, name: str) -> IO[bytes]:
        stream: IO[bytes] = self.column([name])[0]
        return stream

    def read(self, name: str) -> bytes:
        return read_all(self.stream(name))

    def lines(self, name: str) -> list[str]:
        return text.lines(self.read(name), f"{self._tree.path}/{name}")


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
