"""Listing the files under a directory."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from pixelpipe.formats.litter import is_litter, without_litter
from pixelpipe.sources.files.matching import SPLIT
from pixelpipe.storage.overlap import overlapped
from pixelpipe.storage.progress import progress

Folder = tuple[str, ...]


class _Visit(NamedTuple):
    folder: Folder
    trail: tuple[str, ...]  # the real paths of the folders from the root down to this one
    linked: bool  # whether the way here led through a link


class Walk:
    """Yields each folder under `root` with the sorted names of its files, and leaves litter out.

    Links are followed, but not round a loop, and not from a linked folder to one that is listed anyway. A broken link
    counts as a file, so that reading it is an error. If the folders are `classes`, no link inside one leads to a
    folder that is listed anyway, or to one that holds the root. `doubts` is then what the user should be warned of.
    """

    def __init__(self, root: str, classes: bool = False) -> None:
        self.root = root
        self.doubts: list[str] = []
        self._classes = classes
        self._real = os.path.realpath(root)
        outer = PurePath(os.path.realpath(os.path.dirname(root)))  # the root may itself be a link
        self._above = set(map(str, (outer, *outer.parents, *PurePath(self._real).parents)))
        self._listed = {self._real}  # each with all that is in it

    def __iter__(self) -> Iterator[tuple[Folder, list[str]]]:
        level = [_Visit((), (self._real,), False)]
        with progress(f"Listing {self.root}", None) as advance:
            while level:
                below = []
                for visit, (files, folders) in zip(level, overlapped(self._entries, level), strict=True):
                    advance(len(files))
                    yield visit.folder, files
                    for name, is_link in folders:
                        real = os.path.join(visit.trail[-1], name)
                        real = os.path.realpath(real) if is_link else real
                        inner = _Visit((*visit.folder, name), (*visit.trail, real), visit.linked or is_link)
                        if real not in visit.trail and (not inner.linked or self._follows(visit, inner, is_link)):
                            below.append(inner)
                level = below

    def _entries(self, visit: _Visit) -> tuple[list[str], list[tuple[str, bool]]]:
        files, others = [], []
        with os.scandir(os.path.join(self.root, *visit.folder)) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    files.append(entry.name)
                elif not is_litter(entry.name):
                    others.append(entry)
        folders = {entry.name: entry.is_symlink() for entry in others if _is_folder(entry)}
        files += (entry.name for entry in others if entry.is_symlink() and entry.name not in folders)
        return sorted(without_litter(files)), sorted(folders.items())

    def _follows(self, outer: _Visit, inner: _Visit, is_link: bool) -> bool:
        real, path = inner.trail[-1], os.path.join(self.root, *inner.folder)
        if self._classes and real in self._above:
            return False
        again = self._is_listed(real) if is_link else real in self._listed
        if again and (outer.linked or (self._classes and outer.folder)):
            self._doubt(f"{path} leads to {real}, whose files are read under another name, so it is left out")
            return False
        if is_link:
            self._listed.add(real)
        if self._classes and again:
            self._doubt(f"{path} leads to {real}, so the images there are read twice; if that is not meant, unlink it")
        elif self._classes and is_link and outer.folder and self._is_other_split(real):
            self._doubt(f"{path} leads to {real}, which looks like another split; if it is one, remove the link")
        return True

    def _is_listed(self, real: str) -> bool:
        while real not in self._listed:
            real, name = os.path.split(real)
            if not name or is_litter(name):
                return False
        return True

    def _is_other_split(self, real: str) -> bool:
        beside = os.path.relpath(real, os.path.dirname(self._real)).partition("/")[0]
        return bool(SPLIT.fullmatch(beside))

    def _doubt(self, doubt: str) -> None:
        self.doubts = self.doubts or [doubt]


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()  # the latter raises for a link to itself
