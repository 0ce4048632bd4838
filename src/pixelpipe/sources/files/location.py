"""Paths that may go on inside an archive, as `data.zip/train` does."""

from __future__ import annotations

import os
from bisect import bisect_left
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from pixelpipe.formats.archive import ArchiveIndex, index_archive
from pixelpipe.formats.litter import is_litter
from pixelpipe.sources.files.tree import Tree, member_folder
from pixelpipe.sources.files.walk import Folder
from pixelpipe.storage.streams import read_all


@dataclass(frozen=True)
class Location:
    """The path `root` on the disk, or the path `inside` in the archive `root`. It need not exist."""

    root: str
    archive: ArchiveIndex | None = field(default=None, compare=False)
    inside: Folder = ()
    _listed: list[Tree] = field(default_factory=list, compare=False)  # the archive's tree, which its locations share

    def __str__(self) -> str:
        return os.path.join(self.root, *self.inside)

    def __truediv__(self, path: str) -> Location:
        joined = os.path.normpath(os.path.join(str(self), path))
        if self.archive is None or not Path(joined).is_relative_to(self.root):
            return Location(joined)
        return replace(self, inside=Path(joined).relative_to(self.root).parts)

    @property
    def name(self) -> str:
        return os.path.basename(str(self))

    def holds(self, other: Location) -> bool:
        """Whether the other is this folder, or in it."""
        return Path(str(other)).is_relative_to(str(self))

    def is_folder(self) -> bool:
        if self.archive is None:
            return os.path.isdir(self.root)
        return any(folder[: len(self.inside)] == self.inside for folder in self._whole.folders)

    def is_file(self) -> bool:
        return os.path.isfile(self.root) if self.archive is None else self._row() is not None

    def read(self, most: int | None = None) -> bytes:
        """A file's content, or its first bytes."""
        if self.archive is None:
            with open(self.root, "rb") as file:
                return file.read(most)
        if (row := self._row()) is None:
            raise FileNotFoundError(f"there is no file {self}")
        return read_all(self._whole.files(np.array([row]))[0])[:most]

    def entries(self) -> list[str]:
        """The names of the files and folders directly in this one."""
        if self.archive is None:
            return sorted(name for name in os.listdir(self.root) if not is_litter(name))
        whole, depth = self._whole, len(self.inside)
        rows = whole.folders.get(self.inside, range(0))
        folders = {folder[depth] for folder in whole.folders if folder[depth:] and folder[:depth] == self.inside}
        return sorted([*folders, *(name.rpartition("/")[2] for name in whole.names.between(rows.start, rows.stop))])

    def subfolders(self) -> list[str]:
        """The folders directly in this one, or none if it cannot be listed."""
        if self.archive is not None:
            depth = len(self.inside)
            return sorted({path[depth] for path in self._whole.folders if path[depth:] and path[:depth] == self.inside})
        try:
            with os.scandir(self.root) as entries:
                return sorted(entry.name for entry in entries if entry.is_dir() and not is_litter(entry.name))
        except OSError:
            return []

    def links(self) -> list[str]:
        """The symbolic links in this folder of an archive, which its tree leaves out."""
        top = self.resolved().inside
        links = map(member_folder, self.archive.symlinks() if self.archive is not None else ())
        return ["/".join(link) for link in links if link and link[: len(top)] == top and not any(map(is_litter, link))]

    def tree(self, classes: bool = False) -> Tree:
        """All the files in this folder. `classes` is as for `Walk`."""
        if self.archive is None:
            return Tree.of_directory(self.root, classes)
        tree = self._whole.below(self.resolved().inside)
        if not (links := self.links()):
            return tree
        doubt = (
            f"{self} has {len(links):,} symbolic link(s), such as {links[0]!r}, which are left out; "
            "to store the files that they point to, pack it with tar -h, or with zip without -y"
        )
        return replace(tree, doubts=(doubt,))

    def unwrapped(self) -> Location:
        """The top of this archive's content, inside the folders that only wrap it."""
        return replace(self, inside=self._whole.wrappers())

    def resolved(self) -> Location:
        """Finds a folder below those that wrap it in an archive: `data.zip/train` may be `data.zip/pets/train`."""
        if self.archive is None or not self.inside or self.is_folder():
            return self
        folders, size = self._whole.folders, len(self.inside)
        found = {
            path[:end]
            for path in folders
            for end in range(size, len(path) + 1)
            if path[end - size : end] == self.inside
        }
        nearest = sorted(path for path in found if len(path) == min(map(len, found)))
        if len(nearest) == 1:
            return replace(self, inside=nearest[0])
        if nearest:
            raise ValueError(f"{self} may be {'/'.join(nearest[0])!r} or {'/'.join(nearest[1])!r}: give its whole path")
        there = self.unwrapped().entries()[:10]
        raise FileNotFoundError(f"{self.root} has no folder {'/'.join(self.inside)!r}: it has {there}")

    @property
    def _whole(self) -> Tree:
        if not self._listed:
            assert self.archive is not None
            self._listed.append(Tree.of_archive(self.root, self.archive))
        return self._listed[0]

    def _row(self) -> int | None:
        whole, name = self._whole, "/".join(self.inside)
        rows = whole.folders.get(self.inside[:-1], range(0))
        at = bisect_left(rows, name, key=whole.names.at)
        return rows[at] if at < len(rows) and whole.names.at(rows[at]) == name else None


def locate(path: str | os.PathLike[str]) -> Location:
    """A directory, an archive, or a path in one."""
    path = os.fspath(path)
    absolute = Path(os.path.abspath(os.path.expanduser(path)))
    root = next(part for part in (absolute, *absolute.parents) if part.exists())
    if not root.is_dir():
        return Location(str(root), index_archive(str(root), nested=True), absolute.relative_to(root).parts)
    if root != absolute:
        hint = "" if path == str(absolute) else f" (looked for {absolute})"
        if "://" in path:
            hint = ": folders are local, so download it first, or read shards with pp.webdataset"
        raise FileNotFoundError(f"there is no folder or archive {path!r}{hint}")
    return Location(str(root))
