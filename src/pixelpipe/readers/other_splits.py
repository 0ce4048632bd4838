"""The training set beside a validation or test set, whose classes give both their labels."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import reduce

from pixelpipe.formats.archive import ARCHIVE_EXTENSIONS
from pixelpipe.formats.listing import ArchiveError
from pixelpipe.formats.problems import refuse
from pixelpipe.formats.spelling import normalised
from pixelpipe.readers.options import few
from pixelpipe.sources.files.location import Location, locate
from pixelpipe.sources.files.matching import SPLIT

_HELD_OUT = re.compile(r"(?<![a-z])(val(id|idation)?|test(ing)?|eval|dev)(?![a-z])", re.I)
_DEPTH = 3  # how many of the last parts of a path may name the split


def training_counterparts(place: Location) -> list[Location]:
    """Where the training set's form of this held-out file or folder may be: `train/images` for `val/images`.

    Either set may be an archive of its own, which is then indexed.
    """
    found = [reduce(_entered, parts, parent) for parent, parts in _paths_beside(place)]
    if found or place.archive is None:
        return found
    below = os.path.relpath(str(place), str(place.unwrapped()))
    return [top / _HELD_OUT.sub("train", below) for top in training_counterparts(Location(place.root))]


def training_versions(archive: Location) -> list[object]:
    """Values that change with the classes of the training sets beside an archive. None of those is opened."""
    others = [parent / "/".join(parts) for parent, parts in _paths_beside(Location(archive.root))]
    return [_size_and_time(one) if one.is_file() else one.subfolders() for one in others]


def _paths_beside(place: Location) -> list[tuple[Location, list[str]]]:
    """The folder that holds both splits, and the path from there to each counterpart."""
    below: list[str] = []
    for _ in range(_DEPTH):
        name, place = place.name, place / ".."
        if match := _HELD_OUT.search(stem := _stem(name)):
            try:
                stems = {entry: _stem(entry) for entry in place.entries()}
            except OSError:  # a folder may be entered and not listed
                return []
            same = re.compile(f"{re.escape(stem[: match.start()])}train(ing)?{re.escape(stem[match.end() :])}", re.I)
            names = [one for one in stems if same.fullmatch(stems[one])]
            if not names and SPLIT.fullmatch(stem):
                splits = {one: SPLIT.fullmatch(stems[one]) for one in stems}
                names = [one for one, split in splits.items() if split and "train" in split["kind"].lower()]
            # A folder stands for the archive that it was extracted from.
            return [(place, [one, *below]) for one in names if one == stems[one] or stems[one] not in stems]
        below.insert(0, name)
    return []


def _size_and_time(file: Location) -> tuple[int, int]:
    status = os.stat(file.root)
    return status.st_size, status.st_mtime_ns


def _stem(name: str) -> str:
    """Without an archive's extension."""
    return next((name[: -len(end)] for end in ARCHIVE_EXTENSIONS if name.lower().endswith(end)), name)


def _entered(folder: Location, name: str) -> Location:
    place = folder / name
    if place.archive is None and name != _stem(name) and place.is_file():
        with suppress(ArchiveError, OSError):  # reading that set reports it
            return locate(place.root).unwrapped()
    return place


def check_shared_labels(used: Collection[str], own: Sequence[str], theirs: Sequence[str], sets: str) -> None:
    """Refuses two lists of classes if one of the `used` has two labels, or its label is another class's."""
    if set(map(normalised, used)).isdisjoint(map(normalised, theirs)):
        return
    labels = {name: label for label, name in enumerate(own)}
    other = {name: label for label, name in enumerate(theirs)}
    has_two_labels = any(other[name] != labels[name] for name in used if name in other)
    takes_a_label = any(labels[name] < len(theirs) for name in used if name not in other)
    if has_two_labels or takes_a_label:
        refuse(
            f"{sets} have different classes ({few(sorted(set(own) ^ set(theirs)))}), so one label would mean two "
            "things: give both the same categories="
        )


def training_classes(place: Location) -> dict[str, list[str]]:
    """The class folders of each training set beside this folder, by its path. One class alone has no use for labels."""
    found = {str(training): training.subfolders() for training in training_counterparts(place)}
    return {where: classes for where, classes in found.items() if len(classes) > 1}
