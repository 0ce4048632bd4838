"""Labels from a table that lists the images."""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np

from pixelpipe.fields import did_you_mean
from pixelpipe.formats.label_csv import read_labels
from pixelpipe.formats.sheet import Choice
from pixelpipe.formats.spelling import composed, spelled_twice
from pixelpipe.order.keys import Ints
from pixelpipe.sources.files.labelling import Samples, few
from pixelpipe.sources.files.matching import Finder
from pixelpipe.sources.files.tree import Tree

_AT_ONCE = 16384  # rows
# Also as pandas (3.0) and NumPy (3.000e+00) write them, but not 3.000, which may be three thousand.
_PLAIN_NUMBER = re.compile(r"[0-9]+([.,]00?|([.,][0-9]+)?e[-+]?[0-9]+)?", re.I)
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(e[-+]?[0-9]+)?", re.I)


def finder_of(tree: Tree) -> Finder:
    return Finder(tree.names, os.path.basename(tree.path))


def listed_rows(finder: Finder, files: Sequence[str], path: str, where: Callable[[int], str]) -> Ints:
    """The row in the tree at `path` of each of a table's files. Only what the tree has can be found."""
    rows = finder.find(files)
    for at in np.flatnonzero(rows < 0)[:1].tolist():
        if fits := finder.fits(files[at]):
            choices = few(finder.names[np.array(fits)])
            raise ValueError(f"{where(at)}: {files[at]!r} could be any of {choices}; give the whole path")
        raise FileNotFoundError(
            f"{where(at)}: {path} has no image {files[at]!r}; correct the name, or delete the row."
            f"{did_you_mean(files[at], finder.names)}"
        )
    return rows


def by_table(
    tree: Tree, path: str, table: tuple[str, bytes], columns: tuple[Choice, Choice], categories: list[str] | None
) -> Samples:
    """The images that a table, given by its name and content, lists in its `columns` of files and labels."""
    (name, data), finder = table, finder_of(tree)
    entries, classes = read_labels(data, name, lambda text: bool(finder.fits(text)), *columns)
    lines, files, codes = array("q"), [], array("q")
    parts: list[Ints] = []
    code_of: dict[str, int] = {}
    while True:
        done = len(lines)
        for line, file, label in islice(entries, _AT_ONCE):
            lines.append(line)
            files.append(file)
            codes.append(code_of.setdefault(label, len(code_of)))
        parts.append(listed_rows(finder, files, path, lambda at: f"{name}, line {lines[done + at]}"))  # noqa: B023
        if len(files) < _AT_ONCE:
            break
        files.clear()
    rows, texts, used = np.concatenate(parts), list(map(composed, code_of)), np.asarray(codes)
    first_use: dict[str, str] = {}
    for text, at in zip(texts, np.unique(used, return_index=True)[1].tolist(), strict=True):
        first_use.setdefault(text, f"line {lines[at]}")
    label_of, categories = number_labels(first_use, categories or classes, name)
    labels = np.array([label_of[text] for text in texts], np.int64)[used]
    _, firsts, groups = np.unique(rows, return_index=True, return_inverse=True)
    for at in np.flatnonzero(labels != labels[firsts[groups]])[:1].tolist():
        raise ValueError(
            f"{name}, line {lines[at]}: {tree.names.at(rows[at])!r} has the label {texts[used[at]]!r}, but "
            f"{texts[used[firsts[groups[at]]]]!r} further up; an image takes one label"
        )
    firsts.sort()
    return Samples(tree.take(rows[firsts]), labels[firsts], categories)


def number_labels(lines: dict[str, str], categories: list[str] | None, table: str) -> tuple[dict[str, int], list[str]]:
    """Whole numbers are labels already. Names are numbered in sorted order, as class folders are.

    `lines` says where in the table each label is first used.
    """
    numbers = {label: number for label in lines if (number := _whole_number(label)) is not None}
    if categories is not None:
        index = {composed(name): label for label, name in enumerate(categories)}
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
                    f"{table}, {line}: the label {label!r} is not among the {len(categories)} of "
                    f"categories=.{did_you_mean(label, categories)}"
                )
        return index, categories
    if len(numbers) == len(lines):
        return numbers, [str(number) for number in range(max(numbers.values()) + 1)]

    fix = "correct it or, if it is meant, list the class names in categories="
    odd = [label for label in lines if label not in numbers]
    if all(map(_NUMBER.fullmatch, odd)) or (len(odd) == 1 and len(numbers) > 1):
        raise ValueError(
            f"{table}, {lines[odd[0]]}: the label {odd[0]!r} is not a whole number from 0 to 999999, in a column "
            f"of numbers; {fix}"
        )
    if (pair := spelled_twice(lines)) is not None:
        first, label = pair
        raise ValueError(f"{table}, {lines[label]}: the label {label!r} is {first!r} on {lines[first]}; {fix}")
    names = sorted(lines)
    return {name: label for label, name in enumerate(names)}, names


def _whole_number(label: str) -> int | None:
    number = float(label.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(label) else 0.5
    return int(number) if number.is_integer() and number < 1_000_000 else None
