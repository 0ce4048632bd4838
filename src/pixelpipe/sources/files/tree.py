"""The images in a directory, a zip or a tar, folder by folder."""

from __future__ import annotations

import os
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pixelpipe.formats.archive import ArchiveIndex, index_archive
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.order.keys import Ints
from pixelpipe.sources.files.listing import Names, is_junk, walk
from pixelpipe.storage.streams import read_all

Folder = tuple[str, ...]
_NO_ROWS = np.zeros(0, np.int64)


def path_parts(path: str) -> Folder:
    return tuple(part for part in path.split("/") if part not in ("", "."))


class Place(NamedTuple):
    """What a path names: the directory or archive `root`, and the folder `inside` it, as in `data.zip/train`."""

    path: str
    root: str
    archive: ArchiveIndex | None
    inside: Folder


def locate(path: str) -> Place:
    absolute = Path(os.path.abspath(os.path.expanduser(path)))
    root = next(part for part in (absolute, *absolute.parents) if part.exists())
    if not root.is_dir():
        return Place(path, str(root), index_archive(str(root), nested=True), absolute.relative_to(root).parts)
    if root != absolute:
        raise FileNotFoundError(f"there is no folder or archive {path!r}{_hint(path, absolute)}")
    return Place(path, str(root), None, ())


def member_keys(names: list[str], depth: int) -> list[str]:
    """The paths of an archive's members from a root that is `depth` folders down, as `Tree.names` gives them."""
    split = [name.replace("\\", "/").rpartition("/") for name in names]
    return [_key_prefix(parent, depth) + base for parent, _, base in split]


@lru_cache(16384)
def _key_prefix(parent: str, depth: int) -> str:
    return "".join(part + "/" for part in _member_folder(parent)[depth:])


def _member_folder(path: str) -> Folder:
    """A tar in a tar is a folder, as in ImageNet."""
    return tuple(part.removesuffix(".tar") for part in path_parts(path.replace("\\", "/")))


class Tree:
    """`folders` maps the folders below the root, empty ones too, to the rows of the images directly in it.

    Unless the place says where, an archive's root is inside the folders that only wrap its content, or as far as one
    that is among the `classes`. `doubts` is what the user should be warned of.
    """

    def __init__(self, place: Place, classes: Collection[str] = ()) -> None:
        self.path, self.root, self.archive, inside = place
        self.skipped: Counter[str] = Counter()  # the extensions of files that are not images
        self.top: Folder = ()  # where the root is in the archive
        self.doubts: list[str] = []
        self._others: dict[Folder, int] = {}
        if self.archive is None:
            self._listing = Names(walk(self.root))
            self.folders = self._group(self._all_names(len(self._listing)))
            return

        self.folders = self._group(self._all_names(len(self.archive)))
        for name in self.archive.directories():
            if (folder := self._folder(name)) is not None:
                self.folders.setdefault(folder, _NO_ROWS)
        self._enter(inside, classes)
        links = [link for link in map(self._folder, self.archive.symlinks()) if link]
        if links := [link for link in links if link[: len(self.top)] == self.top]:
            self.doubts.append(
                f"{self.path} has {len(links):,} symbolic link(s), such as {'/'.join(links[0])!r}, which are left out; "
                "to store the files that they point to, pack it with tar -h, or with zip without -y"
            )

    def names(self, folder: Folder) -> tuple[list[str], Ints]:
        """The images directly in a folder, sorted: their paths from the root, and their rows."""
        prefix = "".join(part + "/" for part in folder)
        # Where an archive has a name twice, the later member wins, as it does when it is extracted.
        rows = self.folders[folder]
        found = dict(zip([name.rpartition("/")[2] for name in self._names(rows)], rows.tolist(), strict=True))
        ordered = sorted(found)
        return [prefix + name for name in ordered], np.array([found[name] for name in ordered], np.int64)

    def read(self, name: str) -> bytes | None:
        """The content of a table that lies among the images, if there is one of that name."""
        if self.archive is None:
            file = Path(self.root, name)
            return file.read_bytes() if file.is_file() else None
        for depth in range(len(self.top), -1, -1):
            if (row := self._others.get(self.top[:depth] + path_parts(name))) is not None:
                return read_all(self.archive.streams(np.array([row]))[0])
        return None

    def _names(self, rows: Ints) -> list[str]:
        if self.archive is None:
            return self._listing[rows]
        return [name.replace("\\", "/") for name in self.archive.names(rows)]  # some Windows tools write those

    def _all_names(self, count: int) -> Iterator[str]:
        for start in range(0, count, 16384):
            yield from self._names(np.arange(start, min(start + 16384, count)))

    def _group(self, names: Iterable[str]) -> dict[Folder, Ints]:
        grouped: dict[str, array[int]] = {}
        for row, name in enumerate(names):
            parent, _, base = name.rpartition("/")
            rows = grouped.get(parent)
            if rows is None:
                rows = grouped[parent] = array("q")
            if not base or is_junk(base):
                continue
            _, dot, extension = base.rpartition(".")
            extension = extension.lower() if dot else ""
            if extension in IMAGE_EXTENSIONS:
                rows.append(row)
            else:
                self.skipped[dot + extension] += 1
                if extension in ("csv", "tsv"):
                    self._others[path_parts(name)] = row
        folders: dict[Folder, Ints] = {}
        for parent, rows in grouped.items():
            if (folder := self._folder(parent)) is not None:
                folders[folder] = np.sort(np.concatenate([folders.get(folder, _NO_ROWS), np.array(rows, np.int64)]))
        return folders

    def _folder(self, path: str) -> Folder | None:
        """None for junk."""
        folder = path_parts(path) if self.archive is None else _member_folder(path)
        return None if "" in folder or any(map(is_junk, folder)) else folder

    def _enter(self, inside: Folder, classes: Collection[str]) -> None:
        while inside and not any(folder[: len(inside)] == inside for folder in self.folders):
            if (wrapper := self._only_folder()) is None:
                there = sorted({folder[0] for folder in self.folders if folder})[:10]
                raise FileNotFoundError(f"{self.root} has no folder {'/'.join(inside)!r}: it has {there}")
            self._descend((wrapper,))
        if inside:
            self._descend(inside)
            return
        while (wrapper := self._only_folder()) is not None and wrapper not in classes:
            if self.top and len(self.folders.get((wrapper,), ())):
                break  # inside the wrapper, a folder of images is a class
            self._descend((wrapper,))

    def _only_folder(self) -> str | None:
        tops = {folder[0] for folder in self.folders if folder}
        return tops.pop() if len(tops) == 1 and not len(self.folders.get((), ())) else None

    def _descend(self, inside: Folder) -> None:
        depth = len(inside)
        self.folders = {folder[depth:]: rows for folder, rows in self.folders.items() if folder[:depth] == inside}
        self.top += inside


def _hint(path: str, absolute: Path) -> str:
    if "://" in path:
        return ": folders are local, so download it first, or read shards with pp.webdataset"
    return "" if path == str(absolute) else f" (looked for {absolute})"
