"""Reads a table's column of objects, or of boxes alone."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.typing import DTypeLike

from pixelpipe.chunks.columns import Column, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import Lazy
from pixelpipe.errors import SampleError
from pixelpipe.image.batch import ImageBatch
from pixelpipe.sources.box_formats import RELATIVE
from pixelpipe.sources.objects import Errors, ObjectTable, Values, bare_cell, parse_cells
from pixelpipe.sources.tables.column_readers import ColumnReader, Rows
from pixelpipe.stages.image_paths import file_for
from pixelpipe.storage.streams import MemoryStream, Readable
from pixelpipe.types import Ints, Json

_JUDGED_ROWS = 256  # of a part
_ENOUGH_BOXES = 100  # after so many, further parts are not judged


@dataclass(frozen=True)
class BoxOptions:
    """`format` is the user's, if they gave one. `exif` is whether boxes were drawn on the upright image."""

    format: str | None = None
    exif: bool = True


class ObjectReader(ColumnReader):
    """Reads a column of objects as `boxes`, `labels` and other fields.

    `names` maps each key of an object to its field, and `dtypes` are those of numeric fields. A column that is `bare`
    holds the boxes themselves. `images` reads the images that they lie in.
    """

    def __init__(
        self,
        column: str,
        names: dict[str, str],
        dtypes: Mapping[str, DTypeLike],
        options: BoxOptions,
        images: ColumnReader | None,
        bare: bool,
    ) -> None:
        super().__init__(column)
        self.fields = list(names.values())
        self.names, self._dtypes, self._options, self._images, self.bare = names, dtypes, options, images, bare
        self._relative = (options.format or "").startswith(RELATIVE)
        if self._relative and images is None:
            raise ValueError(f"box_format={options.format!r} needs the images' sizes, but no column is the image")
        self._judged: set[str] = set()
        self._boxes_judged = 0

    def check(self, rows: Rows, context: Context) -> None:
        """Judges the boxes' format by the first parts that are read, since a remote one is not here any sooner."""
        if self._boxes_judged >= _ENOUGH_BOXES or not context.wants("boxes"):
            return
        for part in dict.fromkeys(rows.parts):
            if part.name in self._judged or self._boxes_judged >= _ENOUGH_BOXES:
                continue
            numbers = range(0, part.length, part.length // _JUDGED_ROWS + 1)
            spread = Rows([part] * len(numbers), numbers)
            where = partial(spread.where, self.column)
            counts, lists = parse_cells(self.values(spread), self.names, where, {})
            boxes, measure = {"boxes": lists["boxes"]}, partial(self._sizes, spread)
            ObjectTable.of(counts, boxes, where, box_format=self._options.format, measure=measure, errors={})
            self._judged.add(part.name)
            self._boxes_judged += sum(counts)

    def values(self, rows: Rows) -> list[Json]:
        cells = super().values(rows)
        return [bare_cell(self.column, cell) for cell in cells] if self.bare else cells

    def read(self, rows: Rows, errors: Errors) -> Sequence[Column]:
        where = partial(rows.where, self.column)
        counts, lists = parse_cells(self.values(rows), self.names, where, errors)
        fields = {field: self._typed(field, values) for field, values in lists.items()}
        sizes = None
        if self._relative:
            sizes = self._sizes(rows, np.arange(len(counts)))
            for item in np.flatnonzero(~sizes.all(1)).tolist():
                errors.setdefault(item, SampleError(f"{where(item)} holds fractions of an image that does not open"))
        table = ObjectTable.of(counts, fields, where, box_format=self._options.format, sizes=sizes, errors=errors)
        columns = table.columns()
        for field in self._dtypes:
            if isinstance(fields[field], list):  # a null in one row must not change the type of the others
                own = [self._typed(field, values) for values in columns[field]]
                columns[field] = Objects([row if isinstance(row, list) else torch.from_numpy(row) for row in own])
        return list(columns.values())

    def _typed(self, field: str, values: list[Json]) -> Values:
        dtype = self._dtypes.get(field)
        return (
            np.array(values, dtype)
            if dtype is not None and (np.dtype(dtype).kind == "f" or None not in values)
            else values
        )

    def _sizes(self, rows: Rows, items: Ints) -> Ints:
        """The heights and widths of these items' images, or 0 for one that does not open."""
        if self._images is None:
            return np.zeros((len(items), 2), np.int64)
        chosen = Rows([rows.parts[item] for item in items], [rows.numbers[item] for item in items])
        (column,) = self._images.read(chosen, {})
        files = column.ranges if isinstance(column, Files) else list(map(_file, column))
        batch = ImageBatch.for_sizes(files, self._options.exif)
        sizes = np.stack([batch.heights, batch.widths], 1).astype(np.int64)
        sizes[list(batch.errors)] = 0
        return sizes


def _file(value: object) -> Readable:
    file = (value if isinstance(value, Lazy) else file_for(value, "an image")).file()
    return MemoryStream(b"", "no image") if file is None else file.source
