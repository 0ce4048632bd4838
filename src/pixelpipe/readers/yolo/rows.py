"""Parses the rows of YOLO's label files. No row says what its numbers are, so an ambiguous set is refused."""

from __future__ import annotations

import math
import reprlib
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from pixelpipe.formats.outlines import Outline, outline_of
from pixelpipe.formats.problems import refuse
from pixelpipe.formats.text import decoded
from pixelpipe.readers.yolo.config import YoloConfig
from pixelpipe.sources.objects import MAX_CLASS

# How many numbers follow each outline. With "box", any number of them may follow the box.
ROW_FORMATS = {"box": 0, "outline": 0, "outline+confidence": 1, "outline+confidence+id": 2}
_OVERHANG = 0.5  # of the image's side; a number further out than this is not a fraction of it
_JUDGED = 64  # of the rows that are read as outlines
_CORNERS = 20  # of an outline, among which a crossing is looked for
_AS_BOX = "if it is a box and then a confidence, a track's id or an angle, row_format='box' reads the box alone"

Point = tuple[float, float]


class Row(NamedTuple):
    """One line of a label file, in pixels."""

    label: int
    box: tuple[float, float, float, float]  # left, top, width and height
    area: float
    keypoints: Sequence[tuple[float, float, float]] = ()
    outline: Outline | None = None


class RowParser:
    """Parses a set's files one by one. `check` then refuses the set if its rows may mean something else."""

    def __init__(self, config: YoloConfig, row_format: str | None) -> None:
        self._classes = MAX_CLASS + 1 if config.count is None else config.count
        self._points, self._each = config.keypoints or (0, 0)
        self._format = row_format
        self._where = ("", 0)  # the file and the line
        self._after_box: dict[float, tuple[str, int]] = {}  # the numbers there that are no confidence, and where
        self._repeats = False  # whether one file has such a number twice
        self._outlines: list[list[float]] = []
        self._first_outline = self._where
        self._lengths: set[int] = set()

    def rows(self, data: bytes, name: str, size: tuple[int, int]) -> Iterator[Row]:
        """The objects in the label file of an image of this height and width."""
        for number, line in enumerate(decoded(data, name).splitlines(), 1):
            if words := line.partition("#")[0].split():
                self._where = name, number
                try:
                    yield self._row(words, *size)
                except ValueError as error:
                    refuse(f"{name}, line {number}: {error}")

    def check(self) -> None:
        if self._after_box and (self._repeats or not _are_ids(list(self._after_box))):
            value, (name, line) = max(self._after_box.items())
            refuse(
                f"{name}, line {line}: {value:g}, after the box, is no confidence, and may be an angle. Write an "
                "oriented box as its four corners, or give row_format='box' to read the box alone"
            )
        if self._outlines and (other := _other_meaning(self._outlines, len(self._lengths) == 1)):
            name, line = self._first_outline
            refuse(f"{name}, line {line}: rows like this may be outlines, for which give row_format='outline'; {other}")

    def _row(self, words: list[str], height: int, width: int) -> Row:
        label, *values = _numbers(words)
        if not (label.is_integer() and 0 <= label < self._classes):
            raise ValueError(
                f"the class is {words[0]}, not a whole number from 0 to {self._classes - 1:,}; correct it, or the names"
            )
        points, each = self._points, self._each
        if len(values) < 4:
            raise ValueError(f"it has {len(words)} number(s), but a class and a box make 5")
        if points and len(values) not in (4, 4 + points * each, 5 + points * each):
            raise ValueError(f"it has {len(words)} numbers, but a class, a box and kpt_shape make {5 + points * each}")
        if not points and self._format != "box":
            if len(values) > 5 and (outline := self._outline(values)):
                return _outlined(int(label), outline, height, width)
            if len(values) == 5 and self._format is None and not 0 <= values[4] <= 1:
                self._repeats |= self._after_box.get(values[4], ("",))[0] == self._where[0]
                self._after_box[values[4]] = self._where
        x, y, wide, tall = _fractions(values[:4])
        if wide < 0 or tall < 0:
            raise ValueError(f"the box has a width of {wide:g} and a height of {tall:g}, and neither can be negative")
        box = (x - wide / 2) * width, (y - tall / 2) * height, wide * width, tall * height
        given = values[4 : 4 + points * each] or [0.0] * (points * each)
        keypoints = [_keypoint(given[each * point : each * (point + 1)], height, width) for point in range(points)]
        return Row(int(label), box, box[2] * box[3], keypoints)

    def _outline(self, values: list[float]) -> list[float] | None:
        """The numbers of a long row that are its outline, or None if only a box is left."""
        if self._format is not None:
            if len(values := values[: len(values) - ROW_FORMATS[self._format]]) < 6:
                return None
            if len(values) % 2:
                raise ValueError(f"{len(values)} numbers are not the pairs of row_format={self._format!r}")
            return _fractions(values)
        if len(values) % 2:
            raise ValueError(f"it has {len(values) + 1} numbers, which are no class and pairs; {_choices(values)}")
        try:
            _fractions(values)
        except ValueError as error:
            raise ValueError(f"{error}; {_choices(values)}") from None
        self._lengths.add(len(values))
        if not self._outlines:
            self._first_outline = self._where
        if len(self._outlines) < _JUDGED:
            self._outlines.append(values.copy())
        return values


def _numbers(words: list[str]) -> list[float]:
    try:
        numbers = list(map(float, words))
    except ValueError:
        numbers = [_number(word) for word in words]
    if not math.isfinite(sum(numbers)):
        bad = next((word for word, number in zip(words, numbers, strict=True) if not math.isfinite(number)), words[-1])
        raise ValueError(f"{reprlib.repr(bad)} is not a number; a row is `class x y width height`, with spaces between")
    return numbers


def _number(word: str) -> float:
    try:
        return float(word.rstrip(",").replace(",", "."))  # spaces part the numbers, so a comma in one is its point
    except ValueError:
        return math.nan


def _fractions(values: list[float]) -> list[float]:
    for value in (min(values), max(values)):
        if not -_OVERHANG <= value <= 1 + _OVERHANG:
            raise ValueError(f"{value:g} is not a fraction of the image's width or height; divide pixels by those")
    return values


def _outlined(label: int, values: list[float], height: int, width: int) -> Row:
    xs, ys = [x * width for x in values[::2]], [y * height for y in values[1::2]]
    values[::2], values[1::2] = xs, ys
    twice = sum(xs[at - 1] * ys[at] - xs[at] * ys[at - 1] for at in range(len(xs)))  # the shoelace formula
    box = min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
    return Row(label, box, abs(twice) / 2, outline=outline_of([values]))


def _keypoint(values: list[float], height: int, width: int) -> tuple[float, float, float]:
    """With no third number, a point at 0 or below is taken as not labelled, and any other as visible."""
    x, y, *given = values
    visibility = given[0] if given else 2 * (min(x, y) >= 0 and max(x, y) > 0)
    if not visibility:
        return 0, 0, 0
    _fractions([x, y])
    return x * width, y * height, visibility


# What else the rows may mean


def _choices(values: list[float]) -> str:
    """The end of an error, with the formats that may fit a row that cannot be an outline alone."""
    if len(values) == 6:
        return _AS_BOX
    more = "confidence" if len(values) % 2 else "confidence+id"
    each = 3 if len(values) % 3 == 1 else 2
    return f"if it is an outline and then a confidence, give row_format='outline+{more}'; {_as_pose(len(values), each)}"


def _as_pose(length: int, each: int) -> str:
    return f"if it is a box and then keypoints, give kpt_shape=({(length - 4) // each}, {each})"


def _are_ids(values: list[float]) -> bool:
    """Whether the numbers are a tracker's ids, and not angles.

    Trackers count up from 1, with few gaps. Whole degrees are spread out, or fill the range up to 90 or more.
    """
    if not all(value.is_integer() and value > 0 for value in values):
        return False
    return max(values) > 360 or max(values) < min(2 * len(values) + 12, 89)


def _other_meaning(rows: list[list[float]], equally_long: bool) -> str | None:
    """The end of an error, if rows that could be read as outlines fit another format as well."""
    length = len(rows[0])
    if all(0 < row[-2] < 1 == row[-1] and 1 not in row[1:-2:2] for row in rows) and max(map(len, rows)) > 6:
        return "if they end in a confidence and a track's id, give row_format='outline+confidence+id'"
    if not equally_long or not _most([_box_fits(row) for row in rows]):
        return None
    if length == 6 and (all(row[4].is_integer() for row in rows) or all(row[5].is_integer() for row in rows)):
        return _AS_BOX
    if length % 3 == 1 and all(value in (0, 1, 2) for row in rows for value in row[6::3]):
        return _as_pose(length, 3)
    for each in (2, 3):
        posed = (length - 4) % each == 0 and _most([_points_in_box(row, each) for row in rows])
        if (posed or length == 6) and 4 * sum(map(_is_odd_outline, rows)) >= len(rows):
            return _as_pose(length, each) if posed else _AS_BOX
    return None


def _most(flags: list[bool]) -> bool:
    return sum(flags) >= 0.8 * len(flags)


def _box_fits(row: list[float]) -> bool:
    return all(0 < size / 2 <= min(centre, 1 - centre) + 0.05 for centre, size in (row[0:4:2], row[1:4:2]))


def _in_box(row: list[float], x: float, y: float) -> bool:
    return abs(x - row[0]) <= 0.6 * row[2] and abs(y - row[1]) <= 0.6 * row[3]


def _points_in_box(row: list[float], each: int) -> bool:
    points = zip(row[4::each], row[5::each], strict=True)
    return _most([_in_box(row, x, y) for x, y in points if min(x, y) >= 0 and max(x, y) > 0])


def _is_odd_outline(row: list[float]) -> bool:
    """Whether it looks like the line from a box's centre to its size, and then through some points: its second corner
    is far from its first, or it crosses itself. An oriented box, whose diagonals share their middle, never does."""
    if len(row) == 8 and all(abs(row[at] + row[at + 4] - row[at + 2] - row[at + 6]) < 0.01 for at in (0, 1)):
        return False
    corners = list(zip(row[::2], row[1::2], strict=True))
    edges = [(corners[at - 1], corners[at]) for at in range(min(len(corners), _CORNERS))]
    crossings = (_separates(*one, *other) and _separates(*other, *one) for one, other in combinations(edges, 2))
    return not _in_box(row, *corners[1]) or any(crossings)


def _separates(start: Point, end: Point, one: Point, other: Point) -> bool:
    """Whether the line through the first two points passes between the others."""
    sides = [(end[0] - start[0]) * (y - start[1]) - (end[1] - start[1]) * (x - start[0]) for x, y in (one, other)]
    return sides[0] * sides[1] < -1e-18
