"""The class names of a YOLO dataset, which its configuration and several of its files may each give."""

from __future__ import annotations

import json
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations

from pixelpipe.formats.problems import refuse
from pixelpipe.formats.spelling import UNNAMED, labels_by_name, normalised
from pixelpipe.formats.text import lines
from pixelpipe.readers.yolo.config import SPLITS
from pixelpipe.readers.yolo.layout import YoloLayout, YoloSplit
from pixelpipe.sources.files.location import Location
from pixelpipe.sources.objects import MAX_CLASS
from pixelpipe.storage.terminal import warn

_CLASSES = "classes.txt"
_NAME_FILES = (_CLASSES, "labels.txt", "_darknet.labels")


@dataclass(frozen=True)
class YoloClasses:
    """A set's class names. If its folders number them differently, `own` maps each folder's numbers to labels."""

    names: list[str] | None
    own: Mapping[str, Mapping[int, int]] = field(default_factory=dict)

    def renumbering(self, file: str) -> Mapping[int, int] | None:
        """The label of each class number in a label file, unless the numbers are the labels."""
        while file := file.rpartition("/")[0]:
            if file in self.own:
                return self.own[file]
        return None


def find_classes(layout: YoloLayout, split: YoloSplit, categories: Sequence[str] | None) -> YoloClasses:
    """Finds the class names. Lists that contradict each other are refused, unless `categories` settle it."""
    by_folder = {str(file): lines(file.read(), str(file)) for file in _beside_labels(layout, split)}
    if categories is not None:
        own = {}
        for file, listed in by_folder.items() if any(_contradictions(by_folder)) else ():
            labels = labels_by_name(listed, categories)
            own[posixpath.dirname(file)] = {at: labels[name] for at, name in enumerate(listed) if name in labels}
        return YoloClasses(list(categories), own)
    configured = _configured(layout)
    lists = by_folder | dict(_of_whole_set(layout, split, configured is not None))
    for contradiction in _contradictions(lists):
        refuse(f"{contradiction}; give the classes, in the order of their labels, as categories=")
        break
    if configured is None:
        names = max(lists.values(), key=len, default=None)  # labelImg adds each new class to the end
        if (missing := layout.config.names) and names:
            refuse(f"{layout.base} has no file {missing!r}; if {min(lists)} is the same, give that as categories=")
        elif missing:
            warn(f"{layout.base} has no file {missing!r}, so its classes have no names; give categories=", stacklevel=3)
    else:
        names = configured
        for file, listed in lists.items():
            if moved := _moved(names, listed):
                refuse(f"the configuration and {file} disagree: {moved}; give the right list as categories=")
                break
    if names and layout.config.count not in (None, len(names)):
        refuse(
            f"{layout.base} is said to have {layout.config.count} classes, but names {len(names)}; correct its "
            "configuration, or give the names as categories="
        )
    return YoloClasses(names)


def _configured(layout: YoloLayout) -> list[str] | None:
    if not isinstance(given := layout.config.names, str):
        return given
    file = next(filter(Location.is_file, layout.candidates(given)), None) if given else None
    return None if file is None else lines(file.read(), str(file))


def _beside_labels(layout: YoloLayout, split: YoloSplit) -> list[Location]:
    """The lists in the folders of this split's labels, and in those of the other splits, which must share labels."""
    top = layout.base / split.labels.path
    files = [top / name for name in split.labels.names if posixpath.basename(name).lower() == _CLASSES]
    if not files and (top / ".." / _CLASSES).is_file() and (top / "..").name.lower() in SPLITS:
        files = [top / ".." / _CLASSES]
    for file in files[:1]:
        parts = str(file).split("/")
        for at in [at for at in range(len(parts))[-4:] if parts[at].lower() in SPLITS][-1:]:
            twins = (layout.base / "/".join([*parts[:at], name, *parts[at + 1 :]]) for name in SPLITS)
            files += filter(Location.is_file, twins)
    return list(dict.fromkeys(files))


def _of_whole_set(layout: YoloLayout, split: YoloSplit, configured: bool) -> Iterator[tuple[str, list[str]]]:
    """The lists in the nearest folder that has any. Beside a configuration, `.names` files may be other sets'."""
    for folder in (layout.base, layout.base / "labels", layout.base / split.labels.path, *layout.above()):
        entries = folder.entries() if folder.is_folder() else []
        files = [name for name in entries if name.lower() == _CLASSES]
        if not configured:
            files = [name for name in entries if name.lower() in _NAME_FILES or name.endswith(".names")]
        lists = {str(folder / name): lines((folder / name).read(), str(folder / name)) for name in files}
        if "notes.json" in entries and (noted := _label_studio_names(folder / "notes.json")):
            # Label Studio writes classes.txt in the order of this list, whatever the ids are.
            names = [noted.get(label, UNNAMED) for label in range(max(noted) + 1)]
            lists = {file: names if listed == list(noted.values()) else listed for file, listed in lists.items()}
            lists[str(folder / "notes.json")] = names
        if lists:
            yield from lists.items()
            return


def _label_studio_names(file: Location) -> dict[int, str]:
    """The name of each id in Label Studio's `notes.json`, or nothing if it is another sort of file."""
    if b'"categories"' not in (data := file.read()):
        return {}
    with suppress(ValueError, TypeError, KeyError, OverflowError, RecursionError):
        noted = {int(one["id"]): str(one["name"]).strip() for one in json.loads(data)["categories"]}
        if all(0 <= label <= MAX_CLASS for label in noted):
            return noted
    refuse(f"{file} is not valid JSON with an id and a name for each category; correct it, or give categories=")
    return {}


def _contradictions(lists: Mapping[str, list[str]]) -> Iterator[str]:
    distinct = {tuple(names): file for file, names in lists.items()}
    for (names, file), (others, other_file) in combinations(distinct.items(), 2):
        for label, (one, other) in enumerate(zip(names, others, strict=False)):
            if normalised(one) != normalised(other):
                yield f"class {label} is {one!r} in {file}, but {other!r} in {other_file}"
                break


def _moved(names: list[str], others: list[str]) -> str | None:
    """Says which class has two numbers. Names that only differ may be translations."""
    if names == others:
        return None
    forms = list(map(normalised, names))
    labels = {form: label for label, form in enumerate(forms)}
    for number, name in enumerate(others):
        if name != UNNAMED and normalised(name) in labels and forms[number : number + 1] != [normalised(name)]:
            return f"{name!r} is class {labels[normalised(name)]} in one, and {number} in the other"
    return None
