"""The training set beside a validation or test set, whose classes give both their labels."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from pixelpipe.formats.problems import refuse
from pixelpipe.formats.spelling import normalised
from pixelpipe.readers.options import few
from pixelpipe.sources.files.location import Location
from pixelpipe.sources.files.matching import SPLIT

_HELD_OUT = re.compile(r"(?<![a-z])(val(id|idation)?|test(ing)?|eval|dev)(?![a-z])", re.I)
_DEPTH = 3  # how many of the last parts of a path may name the split


def training_counterparts(place: Location) -> list[Location]:
    """Where the training set's form of this held-out file or folder may be: `train/images` for `val/images`."""
    below: list[str] = []
    for _ in range(_DEPTH):
        name, place = place.name, place / ".."
        if match := _HELD_OUT.search(name):
            try:
                entries = place.entries()
            except OSError:  # a folder may be entered and not listed
                return []
            same = re.compile(f"{re.escape(name[: match.start()])}train(ing)?{re.escape(name[match.end() :])}", re.I)
            names = list(filter(same.fullmatch, entries))
            if not names and SPLIT.fullmatch(name):
                names = [one for one in entries if (split := SPLIT.fullmatch(one)) and "train" in split["kind"].lower()]
            return [place / "/".join([one, *below]) for one in names]
        below.insert(0, name)
    return []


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
