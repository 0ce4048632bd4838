"""The table behind `labels=` and `metadata=`: which image each row is about, and how labels become class numbers."""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import islice

import numpy as np

from pixelpipe.fields import did_you_mean
from pixelpipe.formats.problems import refuse
from pixelpipe.formats.spelling import composed, labels_by_name, spelled_twice
from pixelpipe.readers.folder.csv_sheet import LABEL_WORDS, Choice, CsvSheet, Row, cell, position, read_sheet, word
from pixelpipe.readers.folder.source import FolderContents
from pixelpipe.readers.options import few
from pixelpipe.sources.files.location import Location
from pixelpipe.sources.files.matching import Finder
from pixelpipe.sources.files.tree import Tree
from pixelpipe.sources.objects import MAX_CLASS, Values
from pixelpipe.types import Ints, Json

_AT_ONCE = 32768  # cells, so that a million rows' file names are never Python's strings together
# Also as pandas (3.0) and NumPy (3.000e+00) write them, but not 3.000, which may be three thousand.
_PLAIN_NUMBER = re.compile(r"[0-9]+([.,]00?|([.,][0-9]+)?e[-+]?[0-9]+)?", re.I)
_NUMBER = re.compile(r"[-+]?[0-9]*[.,]?[0-9]+(e[-+]?[0-9]+)?", re.I)


class LabelTable:
    """Row i is about the file `images[i]` of the `tree` at `path`. A table can name no file outside that tree.

    Its paths start from `prefix` in the tree, where they can. `columns` are those beside the one that names the files.
    """

    def __init__(self, name: str, tree: Tree, path: str, prefix: str = "", place: Location | None = None) -> None:
        self.place = place  # of its file
        self.name, self.tree, self._path, self._prefix = name, tree, path, prefix
        self.finder = Finder(tree.names, os.path.basename(tree.path))
        self.images: Ints = np.zeros(0, np.int64)
        self.lines = array("q")  # on which each row starts, if the table has lines
        self.source: str | None = None  # as a `DataPath` has it; None for the user's own DataFrame
        self.header: list[str] = []
        self.columns: dict[str, Values] = {}
        self.doubts: list[str] = []
        self.delimiter = ""  # if it is a CSV file
        self.class_column: tuple[str, int] | None = None  # the header and position of the column that names classes

    @property
    def found(self) -> Ints:
        """The rows that have an image, which is all of them unless problems are being collected."""
        if not len(rows := np.flatnonzero(self.images >= 0)):
            raise FileNotFoundError(f"no row of {self.name} names an image in {self._path}")
        return rows

    def where(self, row: int) -> str:
        return f"{self.name}, line {self.lines[row]}" if self.lines else f"{self.name}, row {row}"

    def matches(self, text: str) -> int:
        """How many images a cell may name."""
        near = self.finder.fits(self._prefix + text) if self._prefix else []
        return len(near or self.finder.fits(text)) if text else 0

    def find(self, files: list[str], first_row: int = 0) -> Ints:
        """The tree's row for each file in a column. One that is missing, or could be either of two, is refused."""
        if self._prefix:
            near = self.finder.find([self._prefix + file for file in files]).tolist()
            files = [self._prefix + file if row >= 0 else file for file, row in zip(files, near, strict=True)]
        rows = self.finder.find(files)
        for count, at in enumerate(np.flatnonzero(rows < 0).tolist()):
            where, file = self.where(first_row + at), files[at]
            if fits := self.finder.fits(file):
                choices = few(self.tree.names[np.array(fits)])
                refuse(f"{where}: {file!r} could be any of {choices}; give the whole path")
            else:
                hint = did_you_mean(file, self.tree.names) if count == 0 else ""  # which is slow
                message = f"{where}: {self._path} has no image {file!r}; correct the name, or delete the row.{hint}"
                refuse(message, FileNotFoundError)
        return rows

    def read_rows(self, sheet: CsvSheet, places: Sequence[int], strict: bool) -> list[list[str]]:
        """Finds the image of each row, and gives the cells of the columns at `places`.

        If it is `strict`, a row may not have more cells than the header.
        """
        self.delimiter = sheet.delimiter
        width = max([sheet.file, *places]) + 1
        images, columns = [self.images], [list[str]() for _ in places]
        distinct: dict[str, str] = {}  # equal cells share one string
        while True:
            first_row, block = len(self.lines), list[str]()
            for line, cells in islice(sheet.rows, max(_AT_ONCE // width, 1)):
                self.lines.append(line)
                if len(cells) != width:
                    if strict:
                        sheet.refuse_extra_cells(line, cells)
                    cells = (cells + [""] * width)[:width]
                block += cells
            if not block:
                self.images = np.concatenate(images)
                return columns
            images.append(self.find(block[sheet.file :: width], first_row))
            for column, place in zip(columns, places, strict=True):
                column += map(distinct.setdefault, block[place::width], block[place::width])

    def refuse_unlabelled(self, row: int, title: str) -> None:
        if self.images[row] >= 0:
            file = self.tree.names.at(self.images[row]).rpartition("/")[2]
            refuse(f"{self.where(row)}: {file!r} has no {title}; fill it in, or delete the row")

    def class_numbers(
        self, values: list[Json], categories: list[str] | None, title: str, row_of: Callable[[int], int] = int
    ) -> tuple[Ints, list[str]]:
        """The label of each value of the column `title`, and the class names. Value i is in the row `row_of(i)`."""
        texts = values if set(map(type, values)) <= {str} else ["" if one is None else str(one) for one in values]
        names = {text: composed(text).strip() for text in dict.fromkeys(texts)}

        def first_row(name: str) -> int:
            return row_of(next(at for at, text in enumerate(texts) if names[text] == name))

        if "" in names.values():
            for at in [at for at, text in enumerate(texts) if not names[text]]:
                self.refuse_unlabelled(row_of(at), title)
            stand_in = next(filter(None, names.values()), "0")
            names = {text: name or stand_in for text, name in names.items()}
        distinct = list(dict.fromkeys(names.values()))
        label_of, categories = _number_classes(distinct, categories, lambda name: self.where(first_row(name)))
        labels = {text: label_of[name] for text, name in names.items()}
        return np.fromiter(map(labels.__getitem__, texts), np.int64, len(texts)), categories


def _number_classes(
    names: list[str], categories: list[str] | None, where: Callable[[str], str]
) -> tuple[dict[str, int], list[str]]:
    """Whole numbers are labels already. Names are numbered in sorted order, as class folders are."""
    numbers = {name: number for name in names if (number := _whole_number(name)) is not None}
    if categories is not None:
        index = {composed(name): label for label, name in enumerate(categories)} | labels_by_name(names, categories)
        if len(numbers) == len(names) and any(map(str.isdecimal, categories)):  # the classes are named by numbers
            index = {name: index[str(number)] for name, number in numbers.items() if str(number) in index} | index
        elif len(numbers) == len(names):
            index = {name: number for name, number in numbers.items() if number < len(categories)}
        for name in names:
            if name not in index:
                index[name] = 0
                refuse(
                    f"{where(name)}: the label {name!r} is not among the {len(categories)} of "
                    f"categories=.{did_you_mean(name, categories)}"
                )
        return index, categories
    if len(numbers) == len(names):
        return numbers, [str(number) for number in range(max(numbers.values(), default=-1) + 1)]

    fix = "correct it or, if it is meant, list the class names in categories="
    odd = [name for name in names if name not in numbers]
    if all(map(_NUMBER.fullmatch, odd)) or (len(odd) == 1 and len(numbers) > 1):
        raise ValueError(
            f"{where(odd[0])}: the label {odd[0]!r} is not a whole number from 0 to {MAX_CLASS - 1}, in a column "
            f"of numbers; {fix}"
        )
    for first, name in spelled_twice(names):
        refuse(f"{where(name)}: the label {name!r} is {first!r} on {where(first).rpartition(', ')[2]}; {fix}")
    return {name: label for label, name in enumerate(sorted(names))}, sorted(names)


def _whole_number(label: str) -> int | None:
    number = float(label.replace(",", ".")) if _PLAIN_NUMBER.fullmatch(label) else 0.5
    return int(number) if number.is_integer() and number < MAX_CLASS else None


# `labels=`, which gives each image one class


def label_by_table(
    table: LabelTable, data: bytes, file_column: Choice, label_column: Choice, categories: list[str] | None
) -> FolderContents:
    """The images that a CSV file lists, each of them once, with their labels."""
    sheet = read_sheet(data, table.name, table.matches, file_column, [label_column])
    found = _label_columns(sheet) if label_column is None else position(sheet.header, label_column, table.name)
    if isinstance(found, list):
        classes = sorted(cell(sheet.header, place) for place in found)
        categories = categories or (sorted(classes, key=int) if all(map(str.isdecimal, classes)) else classes)
        sheet, found = replace(sheet, file=0, rows=_one_hot(sheet, found)), 1
    else:
        table.class_column = cell(sheet.header, found), found
    (texts,) = table.read_rows(sheet, [found], strict=found == len(sheet.header) - 1)
    for text in dict.fromkeys(texts):
        if "\n" in text or "\r" in text:
            raise ValueError(
                f"{table.where(texts.index(text))}: the label runs over several lines; is a quote left open?"
            )
    labels, categories = table.class_numbers(texts, categories, "label")
    _, firsts, groups = np.unique(table.images, return_index=True, return_inverse=True)
    for at in np.flatnonzero((labels != labels[firsts[groups]]) & (table.images >= 0)).tolist():
        refuse(
            f"{table.where(at)}: {table.tree.names.at(table.images[at])!r} has the label {texts[at]!r}, but "
            f"{texts[firsts[groups[at]]]!r} further up; an image takes one label"
        )
    firsts = np.sort(firsts[table.images[firsts] >= 0])
    return FolderContents(table.tree.take(table.images[firsts]), labels[firsts], categories)


def _label_columns(sheet: CsvSheet) -> int | list[int]:
    """The only column beside the files', or the one with a usual name; or else a column of 0 and 1 for each class."""
    header = sheet.header
    filled = {place for cells in (header, *sheet.head) for place, text in enumerate(cells) if text}
    others = sorted(filled - {sheet.file})
    others = [place for place in others if cell(header, place)] or others
    usual = [place for place in others if word(cell(header, place)) in LABEL_WORDS]
    if len(usual or others) == 1:
        return (usual or others)[0]
    marked = [place for place in others if all(_mark(cell(cells, place)) is not None for cells in sheet.head)]
    if header and (len(marked) > 2 or (marked and marked == others)):
        return marked
    columns = [cell(header, place) or place for place in others]
    raise ValueError(f"any of the columns {columns} of {sheet.name} could hold the labels: choose with label_column=")


@lru_cache(64)
def _mark(text: str) -> bool | None:
    """None for a cell that is neither yes nor no."""
    try:
        return {0.0: False, 1.0: True}.get(float(text.replace(",", ".") or 0))
    except ValueError:
        return {"false": False, "true": True}.get(text.lower())


def _one_hot(sheet: CsvSheet, places: list[int]) -> Iterator[Row]:
    """Each row as its file, and the header of the one column that it marks."""
    for line, cells in sheet.rows:
        sheet.refuse_extra_cells(line, cells)
        file = cell(cells, sheet.file)
        marked = [place for place in places if _mark(cell(cells, place)) is not False]
        if len(marked) != 1:
            raise ValueError(
                f"{sheet.name}, line {line}: {file!r} is in the classes {[cell(sheet.header, p) for p in marked]}, but "
                "labels= gives each image one; for any number, use metadata= with a list of columns as label_column="
            )
        if _mark(cells[marked[0]]) is None:
            raise ValueError(f"{sheet.name}, line {line}: {cells[marked[0]]!r} is neither 0 nor 1")
        yield line, [file, cell(sheet.header, marked[0])]
