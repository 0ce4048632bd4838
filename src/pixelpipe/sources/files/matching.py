"""Finding a file from the name that a table or an annotation gives it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Literal

import numpy as np

from pixelpipe.formats.problems import refuse
from pixelpipe.formats.spelling import composed
from pixelpipe.sources.files.names import Names
from pixelpipe.types import Ints

MISSING, SEVERAL = -1, -2
SPLIT = re.compile(
    r"(\w+[-_ ])?(?P<kind>train(ing)?|val(id|idation)?|test(ing)?|eval|dev)([-_ ]?(\d+|set|data|images|imgs))?", re.I
)
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")
_FEW = 8  # files with one stem, above which they are looked up by their folders and not compared one by one

Parts = tuple[str, ...]  # of a path, last first


def folded(name: str) -> str:
    """A name in one case, with one form of accents and slashes, since some systems ignore those differences."""
    return composed(name).casefold().replace("\\", "/")


def stem(name: str) -> str:
    """A file's name without its folders and its extension."""
    base = name.rpartition("/")[2]
    return base.rpartition(".")[0] or base


class _HashIndex:
    """Finds texts by their hashes: 16 bytes for each, where a dict would take 200."""

    def __init__(self, texts: Iterable[str]) -> None:
        hashes = np.fromiter(map(hash, texts), np.int64)
        self.rows = np.argsort(hashes)
        self._sorted = hashes[self.rows]

    def spans(self, texts: Sequence[str]) -> tuple[Ints, Ints]:
        """Where in `rows` those that may equal each text start and end."""
        hashes = np.fromiter(map(hash, texts), np.int64, len(texts))
        order, (starts, ends) = np.argsort(hashes), np.empty((2, len(texts)), np.int64)  # in order, they stay in cache
        starts[order], ends[order] = (np.searchsorted(self._sorted, hashes[order], side) for side in _SIDES)
        return starts, ends


class Finder:
    """Finds files by inexact names.

    A name may lack the file's extension or its leading folders, and differ in slashes, case and form of accents.
    It may also have folders that the file's path lacks, since tools write the paths of their own machine. Given the
    name of the `root` folder, those must lead through it, so that `val/1.jpg` is not the `1.jpg` of `train`.
    """

    def __init__(self, names: Names, root: str | None = None) -> None:
        self.names = names
        self._root = None if root is None else folded(root)
        self._exact = _HashIndex(names)
        self._by_folders: dict[int, dict[Parts, list[int]]] = {}

    def find(self, wanted: Sequence[str]) -> Ints:
        """The row of each name, or MISSING, or SEVERAL."""
        rows = self._sole(self._exact, wanted)
        known = np.flatnonzero(rows >= 0)
        if (found := self.names[rows[known]]) != wanted:  # two names may share a hash
            rows[[at for at, name in zip(known.tolist(), found, strict=True) if name != wanted[at]]] = MISSING
        if not (rest := np.flatnonzero(rows < 0).tolist()) or not len(self.names):
            return rows
        loose = [wanted[at] for at in rest]
        rows[rest] = sole = self._sole(self._stems, [folded(name) for name in loose])  # bare ids, the commonest by far
        for at, name, row, key in zip(rest, loose, sole.tolist(), self.names[np.maximum(sole, 0)], strict=True):
            if row < 0 or "." in name or key.rpartition("/")[2].rpartition(".")[0] != name:
                fits = self.fits(name)
                rows[at] = fits[0] if len(fits) == 1 else SEVERAL if fits else MISSING
        return rows

    def fits(self, name: str) -> list[int]:
        """The rows that fit a name best."""
        parts = _parts(name)
        if self._root is None:
            parts = tuple(part for part in parts if part != "..") or ("",)
        rows = self._candidates(parts)
        found = self.names[np.array(rows, np.int64)]
        base = name.replace("\\", "/").rpartition("/")[2]
        ranks = [
            (key == name, *rank, base in (key.rpartition("/")[2], stem(key)))
            if (rank := self._rank(parts, _parts(key)))
            else ()
            for key in found
        ]
        if best := max(ranks, default=()):
            return sorted(row for row, rank in zip(rows, ranks, strict=True) if rank == best)
        return rows if len(rows) == 1 and self._root is None and self._moved(parts, _parts(found[0])) else []

    def _sole(self, index: _HashIndex, texts: Sequence[str]) -> Ints:
        starts, ends = index.spans(texts)
        rows, sole = np.full(len(texts), MISSING), ends - starts == 1
        rows[sole] = index.rows[starts[sole]]
        return rows

    @cached_property
    def _stems(self) -> _HashIndex:
        return _HashIndex(chain.from_iterable(map(_folded_stems, self.names.blocks())))

    @cached_property
    def _folders(self) -> set[str]:
        return {part for folder in {name.rpartition("/")[0] for name in self.names} for part in _parts(folder)}

    def _candidates(self, parts: Parts) -> list[int]:
        rows: list[int] = []
        starts, ends = self._stems.spans(list({parts[0], stem(parts[0])}))
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            if end - start <= _FEW:
                rows += self._stems.rows[start:end].tolist()
                continue
            same_stem, folders = self._same_stem(start, end), parts[1:]
            rows += same_stem.get(folders, [])
            rows += (row for depth in range(len(folders)) for row in same_stem.get((*folders[:depth], "/"), []))
        return rows

    def _same_stem(self, start: int, end: int) -> dict[Parts, list[int]]:
        """Files with one stem, by their innermost folders, and by all of them followed by a slash."""
        if start not in self._by_folders:
            same_stem = self._by_folders[start] = {}
            rows = self._stems.rows[start:end]
            for row, name in zip(rows.tolist(), self.names[rows], strict=True):
                folders = _parts(name)[1:]
                for form in (*(folders[:depth] for depth in range(len(folders) + 1)), (*folders, "/")):
                    same_stem.setdefault(form, []).append(row)
        return self._by_folders[start]

    def _rank(self, wanted: Parts, present: Parts) -> tuple[int, bool] | None:
        shared = min(len(wanted), len(present))
        if wanted[0] not in (present[0], stem(present[0])) or wanted[1:shared] != present[1:shared]:
            return None
        if self._root is not None and len(wanted) > shared and wanted[shared] != self._root:
            return None
        return shared, shared == len(present)

    def _moved(self, wanted: Parts, present: Parts) -> bool:
        """Whether the only file of a name is the one that is meant, though its folders are others."""
        splits = [
            {match["kind"][:3] for part in path[1:] if (match := SPLIT.fullmatch(part))} for path in (wanted, present)
        ]
        if wanted[0] != present[0] or (all(splits) and splits[0].isdisjoint(splits[1])):
            return False
        return self._folders.isdisjoint(set(wanted[1:]) - set(present))


def _folded_stems(names: list[str]) -> list[str]:
    text = composed("\0".join(names)).casefold()
    bases = [name.rpartition("/")[2] for name in text.split("\0")] if "/" in text else text.split("\0")
    return [base.rpartition(".")[0] or base for base in bases]


def _parts(name: str) -> Parts:
    return tuple(part for part in reversed(folded(name).strip().split("/")) if part not in ("", ".")) or ("",)


def annotated_rows(wanted: Sequence[str], present: Names, where: str) -> Ints:
    """The row of each annotated image. A name that fits no file or several is refused, as are two that fit one.

    While problems are collected, the row of such a name is negative.
    """
    finder = Finder(present)
    rows = finder.find(wanted)
    for at in np.flatnonzero(rows == SEVERAL).tolist():
        one, other = present[np.array(finder.fits(wanted[at])[:2])]
        refuse(f"{wanted[at]} may be {one} or {other} in {where}; give its own folder")
    missing = np.flatnonzero(rows == MISSING).tolist()
    for at in missing:
        has = f"it has {next(iter(present))}" if len(present) else "it has no images"
        message = (
            f"{where} lacks {len(missing)} of the {len(wanted)} annotated images, such as {wanted[at]} "
            f"({has}); correct the path, or remove their annotations"
        )
        if len(missing) == len(wanted):
            raise FileNotFoundError(message)
        refuse(message, FileNotFoundError)
    if shared := first_shared(wanted, rows):
        first, second, row = shared
        refuse(f"{first} and {second} both fit {present.at(row)} in {where}; keep one of them")
    return rows


def first_shared(names: Sequence[str], rows: Ints) -> tuple[str, str, int] | None:
    """The first two different names that have the same row, and that row."""
    owners: dict[int, str] = {}
    shifted = rows - SEVERAL  # so that none is negative
    for at in np.flatnonzero((np.bincount(shifted)[shifted] > 1) & (rows >= 0)).tolist():
        if (first := owners.setdefault(rows[at], names[at])) != names[at]:
            return first, names[at], rows[at]
    return None
