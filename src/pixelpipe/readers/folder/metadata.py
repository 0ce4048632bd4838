"""`metadata=`: a table in CSV, JSON Lines, Parquet or a DataFrame, whose columns become fields."""

from __future__ import annotations

import ast
import io
import json
import os
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from pixelpipe.chunks.columns import Objects
from pixelpipe.fields import IMAGE, KEY, LABEL, Schema, is_spatial
from pixelpipe.formats.parquet import arrow
from pixelpipe.formats.problems import refuse
from pixelpipe.formats.spelling import normalised
from pixelpipe.formats.text import decoded
from pixelpipe.readers.folder.csv_sheet import (
    FILE_COLUMN,
    LABEL_WORDS,
    Choice,
    find_file_column,
    position,
    read_sheet,
    word,
)
from pixelpipe.readers.folder.label_table import LabelTable
from pixelpipe.readers.folder.objects import add_objects
from pixelpipe.readers.folder.source import FolderContents
from pixelpipe.sources.files.tree import TreeFiles
from pixelpipe.sources.objects import Values
from pixelpipe.sources.picture_kinds import picture_kind
from pixelpipe.sources.tables.object_reader import BoxOptions
from pixelpipe.sources.tables.path_column import PathColumn
from pixelpipe.types import Array, Ints, Json

_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|[-+]?inf", re.I)
_TWO_MEANINGS = re.compile(r"[-+]?[1-9][0-9]{0,2}[,.][0-9]{3}")  # the mark may be a decimal one, or part thousands
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]*)?")
_OTHER_MARK = str.maketrans(".,", ",.")
_LOOKS_NUMERIC = re.compile(r"(?!0\d+$)\W{0,2}\d[\d., ']*\W{0,2}")  # as $5, 1 234,5 and (3) do
_ABSENT = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})


def read_metadata(table: LabelTable, data: bytes, file_column: Choice, decimal: str | None) -> LabelTable:
    """Fills a table from the content of the file that it is named after."""
    extension = table.name.rpartition(".")[2].lower()
    if extension in ("parquet", "pq"):
        try:
            columns = arrow("pyarrow.parquet").read_table(io.BytesIO(data)).to_pydict()
        except (ValueError, OSError) as error:
            raise ValueError(f"{table.name} is not a whole Parquet file: {error}") from error
        return read_columns(table, columns, file_column)
    if extension in ("jsonl", "ndjson", "json"):
        return read_columns(table, _json_columns(table, data), file_column)
    return _read_csv(table, data, file_column, decimal)


def read_columns(table: LabelTable, columns: dict[str, list[Json]], file_column: Choice) -> LabelTable:
    header = table.header = list(columns)
    if not any(columns.values()):
        raise ValueError(f"{table.name} has no rows")
    if file_column is None:
        head = zip(*(values[:100] for values in columns.values()), strict=True)
        rows = ([str(value) if isinstance(value, str | int | os.PathLike) else "" for value in row] for row in head)
        file_column = find_file_column(header, rows, table.name, table.matches)
    if (place := position(header, file_column, table.name)) >= len(header):
        raise ValueError(f"{table.name} has no column {place}: its columns are {header}")
    table.images = table.find(["" if file is None else str(file).strip() for file in columns.pop(header[place])])
    for title, values in columns.items():
        if str in (kinds := set(map(type, values))) and kinds & {int, float}:
            _doubt_number(table, title, values, lambda value: isinstance(value, str))
        table.columns[title] = _typed(values)
    return table


def columns_of(data: Any) -> dict[str, list[Json]]:
    """A DataFrame, an Arrow table or a dict, as Python's own values. What is missing is None."""
    if hasattr(data, "to_pydict"):
        data = data.to_pydict()
    elif hasattr(data, "iloc") and hasattr(data, "columns"):
        data = data.reset_index() if all(data.index.names) and data.index.name not in data.columns else data
        if not data.columns.is_unique:
            raise ValueError(f"the metadata has several columns of one name: {list(data.columns)}")
        data = data.astype(object).where(data.notna(), None).to_dict("list")
    if not isinstance(data, Mapping):
        raise TypeError(f"metadata= takes a file's path, a DataFrame or a dict of columns, not a {type(data).__name__}")
    columns = {str(name): [_plain(value) for value in values] for name, values in data.items()}
    if len(set(lengths := list(map(len, columns.values())))) > 1:
        raise ValueError(f"the columns of the metadata must be equally long, but have {lengths} rows")
    return columns


def _plain(value: object) -> object:
    return value.tolist() if hasattr(value, "tolist") else list(value) if isinstance(value, tuple) else value


def _json_columns(table: LabelTable, data: bytes) -> dict[str, list[Json]]:
    """From an object on each line, or from one list of them."""

    def parse(text: str, where: str) -> Json:
        try:
            return json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{where} is not valid JSON ({error}); each line must hold one whole object") from None

    text, records = decoded(data, table.name), []
    if text.lstrip().startswith("["):
        records = parse(text, table.name)
    else:
        for line, part in enumerate(re.split("\r\n|\r|\n", text), 1):  # a caption may hold Unicode's other line breaks
            if part.strip():
                table.lines.append(line)
                records.append(parse(part, f"{table.name}, line {line}"))
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise ValueError(
                f'{table.where(row)}: it is not an object such as {{"file_name": "1.jpg", "text": "a cat"}}'
            )
    titles = dict.fromkeys(title for record in records for title in record)
    return {title: [record.get(title) for record in records] for title in titles}


def _read_csv(table: LabelTable, data: bytes, file_column: Choice, decimal: str | None) -> LabelTable:
    sheet = read_sheet(data, table.name, table.matches, file_column)
    header = table.header = sheet.header
    if not header:
        raise ValueError(f"{table.name} has no header: add a first row that names the columns, such as file_name,text")
    if repeated := [text for text in header if text and header.count(text) > 1]:
        raise ValueError(f"{table.name} has several columns named {repeated[0]!r}: give each its own name")
    places = [place for place, title in enumerate(header) if title and place != sheet.file]
    for place, texts in zip(places, table.read_rows(sheet, places, strict=True), strict=True):
        table.columns[header[place]] = _typed(_parse_cells(table, header[place], texts, sheet.delimiter, decimal))
    return table


def _parse_cells(table: LabelTable, title: str, texts: list[str], delimiter: str, decimal: str | None) -> list[Json]:
    """A column's cells as numbers, truth values or lists, if all of them are. Numbers such as 007 stay text."""
    present = (text for text in set(texts) if text.lower() not in _ABSENT)
    forms = {text: unicodedata.normalize("NFKC", text).replace("−", "-") for text in present}
    if not forms:
        return texts
    cells = set(forms.values())
    if all(map(_INTEGER.fullmatch, cells)):
        return list(map({text: int(form) for text, form in forms.items()}.get, texts))
    if all(text.lower() in ("true", "false") for text in cells):
        return list(map({text: form.lower() == "true" for text, form in forms.items()}.get, texts))
    marked = {text for text in cells if "." in text or "," in text}
    mark = decimal or _decimal_mark(marked, delimiter)
    if mark and (numbers := _numbers(forms, mark)) is not None:
        return list(map(numbers.get, texts))
    if not mark and any(_numbers(forms, one) for one in ".,"):
        row = next(row for row, text in enumerate(texts) if forms.get(text) in marked)
        refuse(
            f"{table.where(row)}: {texts[row]!r}, in the column {title!r}, can be read in two ways. Say which mark "
            "is the decimal one, with decimal='.' or decimal=','; what is no number then stays text"
        )
    elif all(text[0] + text[-1] == "[]" for text in forms):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [ast.literal_eval(text or "[]") for text in texts]  # as pandas writes lists; it runs nothing
    elif decimal is None and 2 * sum(map(bool, map(_LOOKS_NUMERIC.fullmatch, forms.values()))) >= len(forms):
        odd = {text for text, form in forms.items() if not _DECIMAL.fullmatch(form)}
        _doubt_number(table, title, texts, odd.__contains__ if odd else lambda text: "." in forms.get(text, ""))
    return texts


def _decimal_mark(cells: set[str], delimiter: str) -> str | None:
    """The decimal mark of these cells, which each have a point or a comma. None if it could be either.

    Between commas, `"1,5"` may be a list. And 1,234 may be either of two numbers, as may 1.234 between semicolons,
    unless a cell such as 0,5 or 1,234.5 shows what the mark is.
    """
    in_doubt = bool(cells) and all(map(_TWO_MEANINGS.fullmatch, cells))
    if not (with_commas := [text for text in cells if "," in text]):
        return None if in_doubt and delimiter == ";" else "."
    if both := min((text for text in with_commas if "." in text), default=None):
        return max(".,", key=both.rindex)
    return None if in_doubt or delimiter == "," or any("." in text for text in cells) else ","


def _numbers(forms: Mapping[str, str], mark: str) -> dict[str, float] | None:
    """Each cell's value, if all are numbers with this decimal mark. The other mark may part thousands."""
    numbers = {}
    for text, form in forms.items():
        form = form if mark == "." else form.translate(_OTHER_MARK)
        form = form.replace(",", "") if "," in form and _THOUSANDS.fullmatch(form) else form
        if not _DECIMAL.fullmatch(form):
            return None
        numbers[text] = float(form)
    return numbers


def _doubt_number(table: LabelTable, title: str, values: list[Json], is_odd: Callable[[Json], bool]) -> None:
    row = next(row for row, value in enumerate(values) if is_odd(value))
    table.doubts.append(
        f"{table.where(row)}: {values[row]!r} is not a plain number, so the column {title!r} is not read as numbers; "
        "write them like 1234.5"
    )


def _typed(values: list[Json]) -> Values:
    """An array, if the values are all numbers, or lists of equally many. A missing number is NaN."""
    kinds = items = set(map(type, values))
    if kinds == {list} and len(set(map(len, values))) == 1:
        items = {type(item) for value in values for item in value}
    if items & {bool, int, float} and items - (kinds & {type(None)}) <= {bool, int, float}:
        with suppress(OverflowError):
            return np.array(values, np.bool_ if items == {bool} else np.int64 if items <= {bool, int} else np.float64)
    return ["" if value is None else value for value in values] if kinds == {str, type(None)} else values


# From columns to fields


def add_fields(
    contents: FolderContents,
    table: LabelTable,
    rows: Ints,
    label_column: Choice | Sequence[str | int],
    boxes: BoxOptions,
) -> None:
    """Gives the images the fields in these rows of the table. Its labels count only if they have none."""
    if contents.labels is None:
        _add_labels(contents, table, rows, label_column)
    add_objects(contents, table, rows, boxes, _usual_title(table, "objects"))
    for name, values in table.columns.items():
        if name in (KEY, IMAGE) or name in contents.columns or (name == LABEL and contents.labels is not None):
            raise ValueError(f"{table.name} has a column {name!r}, a field that samples have already: rename it")
        if name.lower().endswith(f"_{FILE_COLUMN}") and isinstance(values, list):
            name = name[: -len(f"_{FILE_COLUMN}")]
            contents.columns[name] = TreeFiles(table.tree.take(table.find(list(map(str, values)))[rows].clip(0)))
            contents.kinds[name] = picture_kind(name)
            continue
        contents.columns[name] = values[rows] if isinstance(values, np.ndarray) else Objects(values).take(rows)
        if table.source is not None and isinstance(column := contents.columns[name], Objects):
            contents.columns[name] = PathColumn(column, table.source, f"{table.name}, column {name!r}")
        if (kind := Schema().kind(name)) == "keypoints" and not isinstance(values[0], str | np.generic):
            continue  # points must move with the image
        if kind != "value" and (is_spatial(kind) or "boxes" not in contents.columns):
            contents.kinds[name] = "value"  # `labels` and `area` are the image's own
    contents.doubts += table.doubts


def _add_labels(contents: FolderContents, table: LabelTable, rows: Ints, choice: Choice | Sequence[str | int]) -> None:
    """The columns that it uses leave the table."""
    if not isinstance(choice, str | int | None):
        names = [_title(table, one) for one in choice]
        if contents.categories not in (None, names):
            raise ValueError("the columns in label_column= are the classes: leave categories= out")
        marks = [_marks(table, name) for name in names]
        contents.columns[LABEL], contents.categories = np.stack(marks, 1)[rows], names
        return
    name = _usual_title(table, LABEL) if choice is None else _title(table, choice)
    if (values := table.columns.pop(name, None)) is None:
        return
    table.class_column = name, table.header.index(name)
    if isinstance(values, np.ndarray) and (values.ndim > 1 or values.dtype.kind != "i" or values.min() < 0):
        for row in np.flatnonzero(np.isnan(values).reshape(len(values), -1).any(1)).tolist():
            table.refuse_unlabelled(row, name)
        contents.columns[LABEL] = values[rows]  # a target for regression, or a row of 0 and 1
    elif isinstance(values, np.ndarray) or not any(isinstance(value, list) for value in values):
        values = values.tolist() if isinstance(values, np.ndarray) else values
        labels, contents.categories = table.class_numbers(values, contents.categories, name)
        contents.labels = labels[rows]
    else:
        groups = [value if isinstance(value, list) else [] if value in (None, "") else [value] for value in values]
        owners = np.arange(len(groups)).repeat(list(map(len, groups)))
        flat = [value for group in groups for value in group]
        labels, contents.categories = table.class_numbers(flat, contents.categories, name, owners.item)
        hot = np.zeros((len(groups), len(contents.categories)), bool)
        hot[owners, labels] = True
        contents.columns[LABEL] = hot[rows].astype(np.float32)


def check_folder_labels(contents: FolderContents, table: LabelTable) -> None:
    """Refuses labels that come from folders, if the table has a column such as `class` that says otherwise."""
    assert contents.labels is not None and contents.categories is not None
    for title, values in table.columns.items():
        if word(title) in LABEL_WORDS:
            cells = values.tolist() if isinstance(values, np.ndarray) else values
            pairs = set(zip(contents.labels.tolist(), (str(cells[row]) for row in table.found.tolist()), strict=True))
            if any(
                text != str(label) and normalised(text) != normalised(contents.categories[label])
                for label, text in pairs
            ):
                refuse(
                    f"the labels may be the column {title!r} of {table.name}, or the folders: give label_column="
                    f"{title!r}, or list the folders in categories=, or give labels=False"
                )


def _usual_title(table: LabelTable, name: str) -> str:
    """The header of the column that has this name, in whatever case."""
    return _title(table, name) if any(word(title) == name for title in table.columns) else name


def _title(table: LabelTable, column: str | int) -> str:
    place = position(table.header, column, table.name)
    if place >= len(table.header) or table.header[place] not in table.columns:
        raise ValueError(f"column {column!r} of {table.name} cannot hold labels: choose from {list(table.columns)}")
    return table.header[place]


def _marks(table: LabelTable, name: str) -> Array:
    values = table.columns.pop(name)
    if not isinstance(values, np.ndarray) or values.ndim > 1:
        raise ValueError(f"the column {name!r} of {table.name} must hold a number for each image, such as 0 or 1")
    for row in np.flatnonzero(np.isnan(values))[:1].tolist():
        raise ValueError(f"{table.where(row)}: the column {name!r} is empty; write 0 or 1")
    return values.astype(np.float32)
