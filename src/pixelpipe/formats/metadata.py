"""A table of anything about images, from CSV, JSON Lines, Parquet or a DataFrame, as typed columns."""

from __future__ import annotations

import ast
import io
import json
import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from pixelpipe.formats.extras import need
from pixelpipe.formats.sheet import Choice, find_file_column, position, read_sheet
from pixelpipe.formats.text import decoded

FILE_COLUMN = "file_name"  # as on the Hugging Face Hub
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|[-+]?inf", re.I)
_LOOKS_NUMERIC = re.compile(r"(?!0\d+$)\W{0,2}\d[\d., ']*\W{0,2}")  # as $5, 1 234,5 and (3) do
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2}[,.][0-9]{3}")
_ABSENT = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none"})

IsFile = Callable[[str], bool]


@dataclass(frozen=True)
class Metadata:
    """Row i is about the image `files[i]`. A column is an array if it holds numbers, and otherwise a list."""

    name: str
    files: list[str]
    columns: dict[str, Any]
    header: list[str]  # of every column, in order
    lines: Sequence[int] | None = None  # on which each row starts
    doubts: list[str] = field(default_factory=list)

    def where(self, row: int) -> str:
        return f"{self.name}, row {row}" if self.lines is None else f"{self.name}, line {self.lines[row]}"


def read_metadata(data: bytes, name: str, is_file: IsFile, file_column: Choice) -> Metadata:
    extension = name.rpartition(".")[2].lower()
    if extension in ("parquet", "pq"):
        parquet = need("pyarrow.parquet", "parquet", "Reading Parquet")
        try:
            table = parquet.read_table(io.BytesIO(data))
        except (ValueError, OSError) as error:
            raise ValueError(f"{name} is not a whole Parquet file: {error}") from error
        return from_columns(table.to_pydict(), name, is_file, file_column)
    if extension in ("jsonl", "ndjson", "json"):
        lines, records = _json_records(data, name)
        fields = dict.fromkeys(field for record in records for field in record)
        columns = {field: [record.get(field) for record in records] for field in fields}
        return from_columns(columns, name, is_file, file_column, lines)
    return _from_csv(data, name, is_file, file_column)


def from_columns(
    columns: dict[str, list[Any]], name: str, is_file: IsFile, file_column: Choice, lines: Sequence[int] | None = None
) -> Metadata:
    header = list(columns)
    if not any(columns.values()):
        raise ValueError(f"{name} has no rows")
    if file_column is None and FILE_COLUMN in columns:
        file_column = FILE_COLUMN
    elif file_column is None:
        head = zip(*(values[:100] for values in columns.values()), strict=True)
        rows = ([str(value) if isinstance(value, str | int | os.PathLike) else "" for value in row] for row in head)
        file_column = find_file_column(header, rows, name, is_file)
    if (place := position(header, file_column, name)) >= len(header):
        raise ValueError(f"{name} has no column {place}: its columns are {header}")
    files = ["" if file is None else str(file).strip() for file in columns[header[place]]]
    others = {field: _typed(values) for field, values in columns.items() if field != header[place]}
    table = Metadata(name, files, others, header, lines)
    for title, values in others.items():
        if isinstance(values, list) and str in (kinds := set(map(type, values))) and kinds & {int, float}:
            _doubt_number(table, title, next(row for row, value in enumerate(values) if isinstance(value, str)), values)
    return table


def _doubt_number(table: Metadata, title: str, row: int, values: list[Any]) -> None:
    table.doubts.append(
        f"{table.where(row)}: {values[row]!r} is not a plain number, so the column {title!r} is not read as numbers; "
        "write them like 1234.5"
    )


def _json_records(data: bytes, name: str) -> tuple[list[int] | None, list[dict[str, Any]]]:
    """From an object on each line, or from one list of them."""
    text = decoded(data, name)
    whole = text.lstrip().startswith("[")
    parts = [text] if whole else re.split("\r\n|\r|\n", text)  # a caption may hold Unicode's other line breaks
    lines: list[int] = []
    records: list[Any] = []
    for line, part in enumerate(parts, 1):
        if not part.strip():
            continue
        try:
            value = json.loads(part)
        except (ValueError, RecursionError) as error:
            where = name if whole else f"{name}, line {line}"
            raise ValueError(f"{where} is not valid JSON ({error}); each line must hold one whole object") from None
        lines.append(line)
        records += value if whole else [value]
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            where = f"row {row}" if whole else f"line {lines[row]}"
            raise ValueError(f'{name}, {where}: it is not an object such as {{"file_name": "1.jpg", "text": "a cat"}}')
    return None if whole else lines, records


def _typed(values: list[Any]) -> Any:
    """An array, if the values are all numbers, or lists of equally many. A missing number is NaN."""
    kinds = set(map(type, values))
    if kinds == {list} and len(set(map(len, values))) == 1:
        items = {type(item) for value in values for item in value}
        if items and items <= {bool, int, float}:
            with suppress(OverflowError):
                return np.array(values, _dtype(items))
    elif kinds & {bool, int, float} and kinds <= {bool, int, float, type(None)}:
        with suppress(OverflowError):
            return np.array(values, _dtype(kinds))
    return ["" if value is None else value for value in values] if kinds == {str, type(None)} else values


def _dtype(kinds: set[type]) -> type:
    return np.bool_ if kinds == {bool} else np.int64 if kinds <= {bool, int} else np.float64


def _from_csv(data: bytes, name: str, is_file: IsFile, file_column: Choice) -> Metadata:
    sheet = read_sheet(data, name, is_file, file_column)
    header = sheet.header
    if not header:
        raise ValueError(f"{name} has no header: add a first row that names the columns, such as file_name,text")
    if repeated := [text for text in header if text and header.count(text) > 1]:
        raise ValueError(f"{name} has several columns named {repeated[0]!r}: give each its own name")
    lines: list[int] = []
    texts: list[list[str]] = [[] for _ in range(max(len(header), sheet.file + 1))]
    for line, cells in sheet.rows:
        sheet.refuse_extra_cells(line, cells)
        lines.append(line)
        for column, text in zip_longest(texts, cells, fillvalue=""):
            column.append(text)  # type: ignore[union-attr]
    table = Metadata(name, texts[sheet.file], {}, header, lines)
    for place, title in enumerate(header):
        if title and place != sheet.file:
            table.columns[title] = _typed(_parsed(texts[place], title, table, sheet.delimiter))
    return table


def _parsed(texts: list[str], title: str, table: Metadata, delimiter: str) -> list[Any]:
    """Cells as numbers, truth values or lists, if all of a column's are. Numbers such as 007 stay text."""
    present = (text for text in set(texts) if text.lower() not in _ABSENT)
    plain = {text: unicodedata.normalize("NFKC", text).replace("−", "-") for text in present}
    if (convert := _converter(set(plain.values()), delimiter)) is not None:
        values = {text: convert(form) for text, form in plain.items()}
        return list(map(values.get, texts)) if values else texts
    if all(text[0] + text[-1] == "[]" for text in plain):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return [ast.literal_eval(text or "[]") for text in texts]  # as pandas writes lists; it runs nothing
    if 2 * sum(map(bool, map(_LOOKS_NUMERIC.fullmatch, plain.values()))) >= len(plain):
        odd = {text for text, form in plain.items() if not _DECIMAL.fullmatch(form) or _THOUSANDS.fullmatch(form)}
        odd = {text for text in odd if not _DECIMAL.fullmatch(text)} or odd
        _doubt_number(table, title, next(row for row, text in enumerate(texts) if text in odd), texts)
    return texts


def _converter(cells: set[str], delimiter: str) -> Callable[[str], Any] | None:
    """1,234 may be either of two numbers, and so may 1.234 where semicolons part the cells."""
    if all(map(_INTEGER.fullmatch, cells)):
        return int
    if all(text.lower() in ("true", "false") for text in cells):
        return lambda text: text.lower() == "true"
    in_doubt = all(_INTEGER.fullmatch(text) or _THOUSANDS.fullmatch(text) for text in cells)
    if all(map(_DECIMAL.fullmatch, cells)):
        return None if in_doubt and delimiter == ";" else float
    if not in_doubt and all("." not in text and _DECIMAL.fullmatch(text.replace(",", ".")) for text in cells):
        return lambda text: float(text.replace(",", "."))
    return None
