"""Which images of a tree are samples, in what order, and with which labels."""

from __future__ import annotations

import difflib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pixelpipe.formats.label_csv import read_labels
from pixelpipe.order.keys import Ints
from pixelpipe.sources.files.listing import Names
from pixelpipe.sources.files.tree import Folder, Tree, path_parts

_SPLIT = re.compile(
    r"(\w+[-_ ])?(?P<kind>train(ing)?|val(id|idation)?|test(ing)?|eval|dev)([-_ ]?(\d+|set|data|images|imgs))?", re.I
)
# Also as pandas (3.0) and NumPy (3.000e+00) write them, but not 3.000, which may be three thousand.
_PLAIN_NUMBER = re.compile(r"[0-9]+([.,]00?|([.,][0-9]+)?e[-+]?[0-9]+)?", re.I)
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(e[-+]?[0-9]+)?", re.I)


@dataclass(frozen=True)
class Labelled:
    keys: Names
    rows: Ints  # in the tree
    labels: Ints | None = None
    categories: list[str] | None = None


def check_categories(categories: Sequence[str] | Mapping[str, int]) -> list[str]:
    if isinstance(categories, str | bytes | int | os.PathLike | Set):
        raise TypeError(f"categories={categories!r} is not a list of class names in the order of their labels")
    if isinstance(categories, Mapping):  # torchvision's class_to_idx
        if set(categories.values()) != set(range(len(categories))):
            raise ValueError(f"categories= must map {len(categories)} names to the labels 0 to {len(categories) - 1}")
        categories = sorted(categories, key=categories.__getitem__)
    names = [str(name) for name in categories]
    if repeated := [name for name, count in Counter(map(_composed, names)).items() if count > 1]:
        raise ValueError(f"categories= has {repeated[0]!r} more than once: give each class one place")
    return names


def _composed(text: str) -> str:
    """macOS stores é as e and an accent, and a keyboard types it as one character."""
    return unicodedata.normalize("NFC", text)


def _few(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:5])) + (f" and {len(names) - 5} more" if len(names) > 5 else "")


def _closest(name: str, known: Sequence[str]) -> str:
    close = difflib.get_close_matches(name, known[:10_000], n=1)
    return f" (did you mean {close[0]!r}?)" if close else ""


def _in_order(tree: Tree) -> list[Folder]:
    """As ImageFolder has them: by class, then by the whole path as text."""
    return sorted(tree.folders, key=lambda folder: (folder[:1], "/".join(folder)))


def _gather(tree: Tree, folders: Sequence[Folder]) -> tuple[Names, list[Ints]]:
    rows = []

    def names() -> Iterator[str]:
        for folder in folders:
            found, places = tree.names(folder)
            rows.append(places)
            yield from found

    return Names(names()), rows


def unlabelled(tree: Tree) -> Labelled:
    keys, rows = _gather(tree, _in_order(tree))
    return Labelled(keys, np.concatenate(rows))


def by_folder(tree: Tree, categories: list[str] | None) -> Labelled:
    """A class for each folder in the root, or no labels if the images are all in the root itself."""
    folders = [folder for folder in _in_order(tree) if folder]
    classes = list(dict.fromkeys(folder[0] for folder in folders))
    filled = list(dict.fromkeys(folder[0] for folder in folders if len(tree.folders[folder])))
    if not filled:
        if categories is not None:
            raise ValueError(
                f"categories= was given, but {tree.path} has no class folders: give a table of labels with labels=, "
                "or leave categories= out"
            )
        return unlabelled(tree)
    index = {_composed(name): label for label, name in enumerate(categories or ())}
    unknown = [name for name in filled if _composed(name) not in index]
    _refuse_splits(tree, unknown, len(filled))
    if categories is None:
        tree.doubts += _doubts(tree, classes, filled)
        categories, label_of = classes, {name: label for label, name in enumerate(classes)}
    elif unknown:
        raise ValueError(
            f"{tree.path} has images in {_few(unknown)}, which categories= lacks{_closest(unknown[0], categories)}: "
            "add to the list, or rename or move the folder"
        )
    else:
        label_of = {name: index[_composed(name)] for name in filled}
    if loose := len(tree.folders.get((), ())):
        tree.doubts.append(
            f"{tree.path} has {loose:,} image(s) outside its class folders, such as {tree.names(())[0][0]!r}, which "
            "are left out; labels=False reads every image, without labels"
        )
    folders = [folder for folder in folders if len(tree.folders[folder])]
    keys, rows = _gather(tree, folders)
    labels = np.repeat(np.array([label_of[folder[0]] for folder in folders], np.int64), [len(part) for part in rows])
    return Labelled(keys, np.concatenate(rows), labels, categories)


def _refuse_splits(tree: Tree, names: list[str], classes: int) -> None:
    """A train is also a vehicle, so one such name among other classes proves nothing."""
    kinds = {name: match["kind"].lower() for name in names if (match := _SPLIT.fullmatch(name))}
    training = [name for name, kind in kinds.items() if kind.startswith("train")]
    beside_others = 0 < len(training) < len(kinds) and classes <= 2 * len(kinds) + 1
    if beside_others or (len(kinds) == classes and (classes == 1 or len(set(kinds.values())) > 1)):
        example = os.path.join(tree.path, (training or list(kinds))[0])
        raise ValueError(
            f"{tree.path} holds {_few(list(kinds))}: splits of a dataset, not classes. Read one at a time, such as "
            f"{example!r}; if they really are classes, list them in categories="
        )


def _doubts(tree: Tree, classes: list[str], filled: list[str]) -> Iterator[str]:
    if empty := sorted(set(classes) - set(filled)):
        yield (
            f"{tree.path} has no images in {_few(empty)}; an empty folder still counts as a class and takes a label. "
            "To choose the classes, give categories="
        )
    if len(filled) == 1 and len({folder[1] for folder, rows in tree.folders.items() if folder[1:] and len(rows)}) > 1:
        yield (
            f"every image of {tree.path} is in the one class {filled[0]!r}; if the classes are the folders inside it, "
            f"read {os.path.join(tree.path, filled[0])!r}"
        )


class _Finder:
    """Finds an image from the name that a table gives it: its path, or less of it if that fits no other image."""

    def __init__(self, tree: Tree, keys: list[str]) -> None:
        self.keys = keys
        self.exact = {key: row for row, key in enumerate(keys)}
        self.root = _composed(tree.top[-1] if tree.top else Path(tree.root).name).casefold()
        self._loose: dict[str, list[int]] = {}

    def __call__(self, cell: str) -> list[int]:
        if (row := self.exact.get(cell)) is not None:
            return [row]
        parts = path_parts(cell.replace("\\", "/"))
        if (row := self.exact.get("/".join(parts))) is not None:
            return [row]
        if not self._loose:
            self._index_loosely()
        parts = tuple(_composed(part).casefold() for part in parts)
        # A longer path must lead through this very folder: val/1.jpg is not the 1.jpg of train/.
        starts = [0, *(place + 1 for place, part in enumerate(parts) if part == self.root)]
        for form in (*("/" + "/".join(parts[start:]) for start in starts), "/".join(parts)):
            if form in self._loose:
                return self._loose[form]
        return []

    def _index_loosely(self) -> None:
        for row, key in enumerate(self.keys):
            path = "/" + _composed(key).casefold()
            base = path.rpartition("/")[2]
            for form in (path, path.rpartition(".")[0], base, base.rpartition(".")[0]):
                self._loose.setdefault(form, []).append(row)


def by_table(
    tree: Tree, table: str, file_column: str | int | None, label_column: str | int | None, categories: list[str] | None
) -> Labelled:
    """The images that a CSV file lists, in its order."""
    everything = unlabelled(tree)
    find = _Finder(tree, everything.keys[np.arange(len(everything.keys))])
    chosen: dict[int, str] = {}
    lines: dict[str, int] = {}  # where each label is first used
    for line, file, label in read_labels(
        _read_table(tree, table), table, lambda cell: bool(find(cell)), file_column, label_column
    ):
        rows, label = find(file), _composed(label)
        if not rows:
            raise FileNotFoundError(
                f"{table}, line {line}: {tree.path} has no image {file!r}{_closest(file, find.keys)}; "
                "correct the name, or delete the row"
            )
        if len(rows) > 1:
            fits = _few([find.keys[row] for row in rows])
            raise ValueError(f"{table}, line {line}: {file!r} could be any of {fits}; give the whole path")
        if chosen.setdefault(rows[0], label) != label:
            raise ValueError(
                f"{table}, line {line}: {file!r} has the label {label!r}, but {chosen[rows[0]]!r} further up; "
                "an image takes one label"
            )
        lines.setdefault(label, line)
    label_of, categories = _number_labels(lines, categories, table)
    return Labelled(
        Names(find.keys[row] for row in chosen),
        everything.rows[list(chosen)],
        np.array([label_of[label] for label in chosen.values()], np.int64),
        categories,
    )


def _read_table(tree: Tree, table: str) -> bytes:
    file = Path(table).expanduser()
    found = {data for data in (file.read_bytes() if file.is_file() else None, tree.read(table)) if data is not None}
    if not found:
        raise FileNotFoundError(f"labels={table!r} is neither in the working directory nor in {tree.path}")
    if len(found) > 1:
        raise ValueError(f"the working directory and {tree.path} each have their own {table!r}: give its whole path")
    return found.pop()


def _number_labels(lines: dict[str, int], categories: list[str] | None, table: str) -> tuple[dict[str, int], list[str]]:
    """Whole numbers are labels already. Names are numbered in sorted order, as class folders are."""
    numbers = {label: number for label in lines if (number := _whole_number(label)) is not None}
    if categories is not None:
        index = {_composed(name): label for label, name in enumerate(categories)}
        if len(numbers) == len(lines):
            if any(map(str.isdecimal, categories)):  # the classes are named by numbers
                index |= {
                    label: index[str(n)] for label, n in numbers.items() if label not in index and str(n) in index
                }
            else:
                index = {label: number for label, number in numbers.items() if number < len(categories)}
        for label, line in lines.items():
            if label not in index:
                raise ValueError(
                    f"{table}, line {line}: the label {label!r} is not among the {len(categories)} of "
                    f"categories={_closest(label, categories)}"
                )
        return index, categories
    if len(numbers) == len(lines):
        return numbers, [str(number) for number in range(max(numbers.values()) + 1)]

    fix = "correct it or, if it is meant, list the class names in categories="
    odd = [label for label in lines if label not in numbers]
    if all(map(_NUMBER.fullmatch, odd)) or (len(odd) == 1 and len(numbers) > 1):
        raise ValueError(
            f"{table}, line {lines[odd[0]]}: the label {odd[0]!r} is not a whole number from 0 to 999999, in a column "
            f"of numbers; {fix}"
        )
    spellings: dict[str, str] = {}
    for label, line in lines.items():
        if (first := spellings.setdefault(_spelling(label), label)) != label:
            raise ValueError(f"{table}, line {line}: the label {label!r} is {first!r} on line {lines[first]}; {fix}")
    names = sorted(lines)
    return {name: label for label, name in enumerate(names)}, names


def _whole_number(label: str) -> int | None:
    number = float(label.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(label) else 0.5
    return int(number) if number.is_integer() and number < 1_000_000 else None


def _spelling(label: str) -> str:
    """What is left without the differences that are slips of the hand, or cannot be seen."""
    words = unicodedata.normalize("NFKC", label).casefold().split()
    return "".join(filter(str.isprintable, " ".join(words))).rstrip(".,;")
