"""A CSV file of labels, as programs and spreadsheets save one: which file has which label."""

from __future__ import annotations

import csv
import io
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

_DELIMITERS = ",;\t|"
_END = "\uffff"  # not a character, so no text has it
_HEAD = 100  # rows, among which the header and the first known file must be
_FILE_WORDS = frozenset({"file", "filename", "filepath", "fname", "id", "image", "imageid", "img", "name", "path"})
_LABEL_WORDS = frozenset({"category", "class", "label", "labels", "target"})

Row = tuple[int, list[str]]  # the line on which it starts, and its cells


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    header: Row  # line 0, with no cells, if there is none
    file: int


def read_labels(
    data: bytes,
    name: str,
    is_file: Callable[[str], bool],
    file_column: str | int | None = None,
    label_column: str | int | None = None,
) -> Iterator[tuple[int, str, str]]:
    """(line, file, label) for each row below the header, without the spaces around them.

    Columns are given by header or by position. Left out, the file's is the one whose cells `is_file` knows, and the
    label's is the only other one or has a usual name. A table that could be read in two ways is a ValueError.
    """
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{name} is not UTF-8 text (line {line}): save it as 'CSV UTF-8'") from None
    layout = _find_layout(text, name, is_file, file_column, label_column)
    start, header = layout.header
    body = (row for row in _whole_rows(text, layout.delimiter, name) if row[0] > start and row[1] != header)
    head = list(islice(body, _HEAD))
    label = _label_position(layout, head, name, label_column)
    for rows in (head, body):
        for line, cells in rows:
            if header and len(cells) > len(header) and label == len(header) - 1:
                raise ValueError(
                    f"{name}, line {line}: {len(cells)} cells under {len(header)} headers; "
                    f"put quotes around a value that holds {layout.delimiter!r}"
                )
            file, value = _cell(cells, layout.file), _cell(cells, label)
            if not file or not value:
                lacks = f"{file!r} has no label" if file else "it names no file"
                raise ValueError(f"{name}, line {line}: {lacks}; fill the cell in, or delete the row")
            if "\n" in value or "\r" in value:
                raise ValueError(f"{name}, line {line}: the label runs over several lines; is a quote left open?")
            yield line, file, value


def _rows(text: str, delimiter: str, name: str) -> Iterator[Row]:
    """The rows that hold anything, less their empty cells at the end."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{name}, line {line}: {error}; is a quote left open?") from None


def _whole_rows(text: str, delimiter: str, name: str) -> Iterator[Row]:
    """A quote that is never closed swallows every row after it, and so the mark that is put after the last."""
    for line, cells in _rows(f"{text}\n{_END}", delimiter, name):
        if cells == [_END]:
            return
        if cells[-1].endswith(_END):
            raise ValueError(f"{name}, line {line}: a quote is opened and never closed")
        yield line, cells


def _cell(cells: list[str], position: int) -> str:
    return cells[position] if position < len(cells) else ""


def _word(header: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFC", header).casefold()))


def _positions(header: list[str], column: str) -> list[int]:
    exact = [position for position, cell in enumerate(header) if cell == column]
    return exact or [position for position, cell in enumerate(header) if _word(cell) == _word(column) != ""]


def _position(header: list[str], column: str | int, name: str) -> int:
    if isinstance(column, int):
        if column < 0:
            raise ValueError(f"column {column} of {name} does not exist: columns count from 0")
        return column
    found = _positions(header, column)
    if len(found) > 1:
        raise ValueError(f"{name} has {len(found)} columns named {column!r}: give one of the positions {found}")
    if not found:
        fix = f"its columns are {header}" if header else "it has no header, so give the position, counting from 0"
        raise ValueError(f"{name} has no column {column!r}: {fix}")
    return found[0]


def _find_layout(
    text: str, name: str, is_file: Callable[[str], bool], file_column: str | int | None, label_column: str | int | None
) -> _Layout:
    heads = {delimiter: list(islice(_rows(text, delimiter, name), _HEAD)) for delimiter in _DELIMITERS}

    def rows_with_files(delimiter: str) -> int:
        return sum(len(cells) > 1 and any(map(is_file, cells)) for _, cells in heads[delimiter])

    delimiter = max(heads, key=lambda delimiter: (rows_with_files(delimiter), -_DELIMITERS.index(delimiter)))
    head = heads[delimiter]
    if not rows_with_files(delimiter):
        found = f"line {head[:2][-1][0]} is {head[:2][-1][1]}" if head else "it is empty"
        raise ValueError(f"{name} has no row with both one of the folder's images and a label: {found}")

    first = next(index for index, (_, cells) in enumerate(head) if any(map(is_file, cells)))
    named = [column for column in (file_column, label_column) if isinstance(column, str)]
    header = _find_header(head[:first], named, name)
    if file_column is not None:
        return _Layout(delimiter, header, _position(header[1], file_column, name))
    # Numbers can name files (7.jpg) by chance, so a column must also name a different one in each row to win.
    known: dict[int, set[str]] = {}
    for _, cells in head[first:]:
        for position, cell in enumerate(cells):
            if is_file(cell):
                known.setdefault(position, set()).add(cell)
    most = max(map(len, known.values()))
    best = [position for position, cells in known.items() if len(cells) == most]
    best = [position for position in best if any("." in cell for cell in known[position])] or best
    best = [position for position in best if _word(_cell(header[1], position)) in _FILE_WORDS] or best
    if len(best) > 1:
        columns = [_cell(header[1], position) or position for position in best]
        raise ValueError(f"the columns {columns} of {name} could each name the files: choose with file_column=")
    return _Layout(delimiter, header, best[0])


def _find_header(above: list[Row], named: list[str], name: str) -> Row:
    """Which of the rows above the first known file is the header. Those above it are titles; those below, data."""
    rows = [row for row in above if len(row[1]) > 1]
    usual = _FILE_WORDS | _LABEL_WORDS
    for candidates in (
        [row for row in rows if named and all(_positions(row[1], column) for column in named)],
        [row for row in rows if any(_word(cell) in usual for cell in row[1])],
    ):
        if candidates:
            return candidates[-1]
    if len(rows) > 1:
        raise ValueError(
            f"{name}: line {rows[0][0]} or line {rows[-1][0]} could be the header, as neither names one of the "
            "folder's images; name the columns with file_column= and label_column="
        )
    if rows and not any(cell.rpartition(".")[2].isalpha() and "." in cell for cell in rows[0][1]):
        return rows[0]
    return (rows[0][0] - 1 if rows else above[-1][0] if above else 0), []


def _label_position(layout: _Layout, head: list[Row], name: str, label_column: str | int | None) -> int:
    header = layout.header[1]
    if label_column is not None:
        return _position(header, label_column, name)
    filled = {position for _, cells in head for position, cell in enumerate(cells) if cell}
    others = sorted((filled | {position for position, cell in enumerate(header) if cell}) - {layout.file})
    others = [position for position in others if _cell(header, position)] or others
    usual = [position for position in others if _word(_cell(header, position)) in _LABEL_WORDS]
    if len(usual or others) != 1:
        columns = [_cell(header, position) or position for position in others]
        raise ValueError(f"any of the columns {columns} of {name} could hold the labels: choose with label_column=")
    return (usual or others)[0]
