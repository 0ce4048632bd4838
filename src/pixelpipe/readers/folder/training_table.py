"""Compares the classes in a held-out set's table, such as `val.csv`, with those in the `train.csv` beside it."""

from __future__ import annotations

import ast
import io
import json
from collections.abc import Iterator
from contextlib import suppress

from pixelpipe.formats.parquet import arrow
from pixelpipe.formats.spelling import composed
from pixelpipe.readers.folder.csv_sheet import column_sample
from pixelpipe.readers.folder.label_table import LabelTable
from pixelpipe.readers.other_splits import check_shared_labels, training_counterparts
from pixelpipe.sources.files.location import Location
from pixelpipe.sources.objects import CLASS_KEYS
from pixelpipe.types import Json

_SAMPLED_BYTES, _SAMPLED_ROWS = 1 << 20, 20_000  # of a table of text, and of a Parquet file


def check_training_table(table: LabelTable, classes: list[str] | None) -> None:
    """Refuses a class that only one table has, if it shifts other labels. Names are numbered in sorted order."""
    if table.place is None or table.class_column is None or not classes or all(map(str.isdecimal, classes)):
        return
    for training in filter(Location.is_file, training_counterparts(table.place)):
        cells, is_whole = _first_cells(training, table.delimiter, *table.class_column)
        names = {composed(name).strip() for name in set(_class_names(cells))} - {""}
        if not names.isdisjoint(classes):
            theirs = sorted(names if is_whole else names.union(classes))
            check_shared_labels(classes, classes, theirs, f"{table.name} and {training}")


def _first_cells(file: Location, delimiter: str, title: str, place: int) -> tuple[list[Json], bool]:
    """The first cells of a table's column, and whether those are all of them."""
    data, cells = file.read(_SAMPLED_BYTES), list[Json]()
    is_whole = len(data) < _SAMPLED_BYTES
    with suppress(ValueError, OSError, KeyError, RecursionError):  # reading that table reports any fault
        if delimiter:
            texts = column_sample(data if is_whole else data.rpartition(b"\n")[0], delimiter, title, place)
            cells.extend(map(_parsed, texts))
        elif data.startswith(b"PAR1"):
            parquet = arrow("pyarrow.parquet").ParquetFile(io.BytesIO(data if is_whole else file.read()))
            batch = next(parquet.iter_batches(_SAMPLED_ROWS, columns=[title]), None)
            cells = [] if batch is None else batch.column(title).to_pylist()
            is_whole = len(cells) == parquet.metadata.num_rows
        else:
            cells.extend(record.get(title) for record in _json_records(data.decode(errors="replace")))
        return cells, is_whole
    return cells, False


def _parsed(text: str) -> Json:
    """A CSV cell, as a list if it holds one."""
    if text.startswith("["):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(text)
    return text


def _json_records(text: str) -> Iterator[dict[str, Json]]:
    """The objects of JSON Lines, or of one JSON list, up to where the text is cut off."""
    decoder, end = json.JSONDecoder(), 0
    while (start := text.find("{", end)) >= 0:
        record, end = decoder.raw_decode(text, start)
        yield record


def _class_names(cell: Json) -> Iterator[str]:
    """The names in a label, a list of labels, or an image's objects."""
    if isinstance(cell, list):
        for item in cell:
            yield from _class_names(item)
    elif isinstance(cell, dict):
        yield from _class_names(next((cell[key] for key in CLASS_KEYS if key in cell), None))
    elif cell is not None:
        yield str(cell)
