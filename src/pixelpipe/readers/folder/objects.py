"""The boxes in a table of `metadata=`, whose columns mean what they do in a Parquet file."""

from __future__ import annotations

from functools import cache, partial

import numpy as np

from pixelpipe.readers.folder.label_table import LabelTable
from pixelpipe.readers.folder.source import FolderContents
from pixelpipe.sources.files.sizes import measure
from pixelpipe.sources.objects import (
    BOX_KEYS,
    CLASS_KEYS,
    ObjectTable,
    Values,
    bare_cell,
    box_column,
    field_names,
    parse_cells,
)
from pixelpipe.sources.tables.object_reader import BoxOptions
from pixelpipe.types import Ints, Json


def add_objects(contents: FolderContents, table: LabelTable, rows: Ints, boxes: BoxOptions, title: str) -> None:
    """Moves the column of boxes, if any, from the table into `contents`. Its classes become the `categories`.

    `title` is how this table spells `objects`.
    """
    names = cache(partial(_names, table))
    column, box_format = box_column(
        table.columns, lambda name: names(name) is not None, boxes.format, table.name, title
    )
    if column is None:
        return
    counts, lists = parse_cells(_cells(table, column), names(column) or {}, table.where)
    del table.columns[column]
    if len(lists) == 1:  # the objects' classes may be in a column of their own
        listed = (key for key in CLASS_KEYS if key in table.columns and isinstance(_cells(table, key)[0], list))
        contents.kinds |= dict.fromkeys(listed, "object")
    fields: dict[str, Values] = {
        field: np.array(values) if all(isinstance(value, int | float) for value in values) else values
        for field, values in lists.items()
    }
    if "labels" in lists:
        if contents.categories is None:
            table.class_column = column, table.header.index(column)
        row_of = np.arange(len(counts)).repeat(counts).item
        fields["labels"], contents.categories = table.class_numbers(
            lists["labels"], contents.categories, "class", row_of
        )
    objects = ObjectTable.of(
        counts,
        fields,
        table.where,
        box_format=box_format,
        measure=lambda images: measure(table.tree, table.images[images].clip(0), boxes.exif),
        categories=contents.categories or (),
    )
    contents.columns |= {field: column.take(rows) for field, column in objects.columns().items()}


def _cells(table: LabelTable, column: str) -> list[Json]:
    values = table.columns[column]
    cells = values.tolist() if isinstance(values, np.ndarray) else values
    if column in BOX_KEYS and any(isinstance(cell, list) and cell and not isinstance(cell[0], dict) for cell in cells):
        return [bare_cell(column, cell) for cell in cells]
    return cells


def _names(table: LabelTable, column: str) -> dict[str, str] | None:
    """The field that each key of the column's objects becomes, or None if it holds no boxes."""
    keys: dict[str, object] = {}
    for cell in _cells(table, column):
        for one in cell if isinstance(cell, list) else [cell]:
            if isinstance(one, dict) and (one is not cell or any(map(one.get, BOX_KEYS))):
                keys |= one
    return field_names(keys, keys, keys, ())
