"""CSV files as programs and spreadsheets save them: finding the separator, the header and the column of file names."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from pixelpipe.formats.problems import refuse
from pixelpipe.formats.spelling import composed
from pixelpipe.formats.text import decoded
from pixelpipe.readers.folder.csv_quotes import line_of, stray_quotes

FILE_COLUMN = "file_name"  # as on the Hugging Face Hub
_PLAIN_TABS = "\t\t"  # stands for tabs in a table that quotes nothing, so that its quotes are text
_DELIMITERS = ",;\t|"
_AFTER_NAME = "  "  # stands for the spaces that follow a file's name, which may hold spaces itself
_NAME_AND_REST = re.compile(r"([^\"].*?\.[A-Za-z]\w{1,3})\s+([^\"]*)")
_END = "\uffff"  # not a character, so no text has it
_HEAD = 100  # rows, among which the header and the first known file must be
FILE_WORDS = frozenset({"file", "filename", "filepath", "fname", "id", "image", "imageid", "img", "name", "path"})
LABEL_WORDS = frozenset({"category", "class", "label", "labels", "target"})

Row = tuple[int, list[str]]  # the line on which it starts, and its cells
Choice = str | int | None  # a column, by its header or its position
Matches = Callable[[str], int]  # how many of the folder's images a cell may name


@dataclass(frozen=True)
class CsvSheet:
    """`rows` are all those below the header, and can be read once. `head` has the cells of the first of them."""

    name: str
    delimiter: str
    header: list[str]  # empty if there is none
    file: int  # the column that names the files
    head: list[list[str]]
    rows: Iterator[Row]

    def refuse_extra_cells(self, line: int, cells: list[str]) -> None:
        if self.header and len(cells) > len(self.header):
            raise ValueError(
                f"{self.name}, line {line}: {len(cells)} cells under {len(self.header)} headers; "
                f"put quotes around a value that holds {self.delimiter[0]!r}"
            )


def read_sheet(
    data: bytes, name: str, matches: Matches, file_column: Choice, others: Sequence[Choice] = ()
) -> CsvSheet:
    """Cells come without the spaces around them. A table that could be read in two ways is a ValueError.

    Left out, the file's column is the one that names images. The `others` help to tell the header.
    """
    text = decoded(data, name, "'CSV UTF-8'")
    delimiter, head = _find_delimiter(data, name, matches)
    first = next(index for index, (_, cells) in enumerate(head) if any(map(matches, cells)))
    start, header = _find_header(head[:first], [one for one in (file_column, *others) if isinstance(one, str)], name)
    if file_column is None:
        file_column = find_file_column(header, [cells for _, cells in head[first:]], name, matches)
    file = position(header, file_column, name)
    if delimiter != _PLAIN_TABS and '"' in text:
        width = len(head[first][1])
        delimiter = _check_quotes(
            text, delimiter, start, name, lambda row: len(row) >= width and matches(cell(row, file)) > 0
        )
    body = _rows_below(start, header, data, delimiter, name)
    head = list(islice(body, _HEAD))
    return CsvSheet(name, delimiter, header, file, [cells for _, cells in head], chain(head, body))


def _check_quotes(text: str, delimiter: str, start: int, name: str, is_row: Callable[[list[str]], bool]) -> str:
    """The delimiter, or `_PLAIN_TABS` if a stray quote shows that a table with tabs quotes nothing.

    In any other table, a stray quote that would change a cell is refused. Lines up to `start` are not data.
    """
    for offset, harm in stray_quotes(text, delimiter[0], is_row):
        if (harm or delimiter == "\t") and (line := line_of(text, offset)) > start:
            if delimiter == "\t":
                return _PLAIN_TABS
            refuse(
                f'{name}, line {line}: {harm}; put the whole cell in quotes, and double those inside it: """Hi"" all"'
            )
            break
    return delimiter


def column_sample(data: bytes, delimiter: str, title: str, place: int) -> Iterator[str]:
    """A column of another table that is laid out alike: the one under `title`, or at `place` if there is no header."""
    rows = (cells for _, cells in _rows(_lines(data), delimiter, "") if len(cells) > 1)
    if title:
        if (header := next((cells for cells in islice(rows, _HEAD) if title in cells), None)) is None:
            return
        place = header.index(title)
    yield from (text for cells in rows if (text := cell(cells, place)) != title)


def _lines(data: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", newline="")


def _rows(lines: Iterable[str], delimiter: str, name: str) -> Iterator[Row]:
    """The rows that hold anything, less their empty cells at the end."""
    if delimiter == _AFTER_NAME:
        lines = map(_quoted, lines)
    quote = None if delimiter == _PLAIN_TABS else '"'
    reader = csv.reader(lines, delimiter=delimiter[0], skipinitialspace=True, quotechar=quote)
    line = 1
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{name}, line {line}: {error}; is a quote left open?") from None


def _quoted(line: str) -> str:
    """`my cat.jpg Maine Coon` has two cells, and `cat.jpg 3 1` has three."""
    if (match := _NAME_AND_REST.fullmatch(line.strip())) is None or '"' in match[1]:
        return line
    name, rest = match.groups()
    return f'"{name}" "{rest}"' if all(any(map(str.isalpha, word)) for word in rest.split()) else f'"{name}" {rest}'


def _rows_below(start: int, header: list[str], data: bytes, delimiter: str, name: str) -> Iterator[Row]:
    """The rows after line `start`. A quote that is never closed is found when it swallows the end mark."""
    for row in _rows(chain(_lines(data), ["\n", _END]), delimiter, name):
        line, cells = row
        if cells[-1][-1] == _END:
            if cells == [_END]:
                return
            raise ValueError(f"{name}, line {line}: a quote is opened and never closed")
        if line > start and cells != header:
            yield row


def cell(cells: list[str], place: int) -> str:
    return cells[place] if place < len(cells) else ""


def word(header: str) -> str:
    """A header without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, composed(header).casefold()))


def _positions(header: list[str], column: str) -> list[int]:
    exact = [place for place, text in enumerate(header) if text == column]
    return exact or [place for place, text in enumerate(header) if word(text) == word(column) != ""]


def position(header: list[str], column: str | int, name: str) -> int:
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


def _find_delimiter(data: bytes, name: str, matches: Matches) -> tuple[str, list[Row]]:
    """The delimiter that leaves a file's name in the most rows, and the first rows. Spaces are a last resort."""
    heads: dict[str, list[Row]] = {}

    def rows_with_files(delimiter: str) -> int:
        heads[delimiter] = []
        # A quote may be left open under one delimiter, and be plain text under the right one.
        with suppress(ValueError):
            heads[delimiter].extend(islice(_rows(_lines(data), delimiter, name), _HEAD))
        return sum(len(cells) > 1 and any(map(matches, cells)) for _, cells in heads[delimiter])

    for choices in (_DELIMITERS, (_PLAIN_TABS,), (_AFTER_NAME, " ")):
        counts = list(map(rows_with_files, choices))
        if any(counts):
            delimiter = choices[counts.index(max(counts))]
            return delimiter, heads[delimiter]
        if choices != _DELIMITERS and any(head and all(len(cells) > 1 for _, cells in head) for head in heads.values()):
            break  # it is a table, but of something else
    found = f"line {last[0][0]} is {last[0][1]}" if (last := heads[","][:2][-1:]) else "it is empty"
    raise ValueError(f"{name} has no row with both one of the folder's images and another value: {found}")


def find_file_column(header: list[str], rows: Iterable[list[str]], name: str, matches: Matches) -> int:
    """`file_name`, unless it cannot tell which images are meant. Otherwise it is the column that names the most
    different images, since a column of numbers may name some (7.jpg) by chance."""
    known: dict[int, set[str]] = {}
    for cells in rows:
        for place, text in enumerate(cells):
            if matches(text):
                known.setdefault(place, set()).add(text)
    if FILE_COLUMN in header:  # a column such as `mask_file_name` is then never the images'
        known = {place: texts for place, texts in known.items() if not cell(header, place).endswith(f"_{FILE_COLUMN}")}
        if not known or set(map(matches, known.get(header.index(FILE_COLUMN), ()))) == {1}:
            return header.index(FILE_COLUMN)
    if not known:
        raise ValueError(f"none of the columns {header} of {name} names one of the folder's images")
    most = max(map(len, known.values()))
    best = [place for place, texts in known.items() if len(texts) == most]
    best = [place for place in best if any("." in text for text in known[place])] or best
    best = [place for place in best if word(cell(header, place)) in FILE_WORDS | {"imagefilename"}] or best
    if len(best) > 1:
        columns = [cell(header, place) or place for place in best]
        raise ValueError(f"the columns {columns} of {name} could each name the files: choose with file_column=")
    return best[0]


def _find_header(above: list[Row], named: list[str], name: str) -> Row:
    """Which of the rows above the first known file is the header. Those above it are titles; those below, data."""
    rows = [row for row in above if len(row[1]) > 1]
    usual = FILE_WORDS | LABEL_WORDS
    for candidates in (
        [row for row in rows if named and all(_positions(row[1], column) for column in named)],
        [row for row in rows if any(word(text) in usual for text in row[1])],
    ):
        if candidates:
            return candidates[-1]
    if len(rows) > 1:
        raise ValueError(
            f"{name}: line {rows[0][0]} or line {rows[-1][0]} could be the header, as neither names one of the "
            "folder's images; name the columns with file_column= and label_column="
        )
    if rows and not any(text.rpartition(".")[2].isalpha() and "." in text for text in rows[0][1]):
        return rows[0]
    return (rows[0][0] - 1 if rows else above[-1][0] if above else 0), []
