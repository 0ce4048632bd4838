"""A reader for each kind of Arrow column, which turns some of its rows into fields of samples."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike

from pixelpipe.chunks.columns import Arrays, Column, Objects
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import NullImage, UnreadFile, failing
from pixelpipe.errors import SampleError
from pixelpipe.formats.parquet import ArrowArray, arrow, binary_parts
from pixelpipe.image.errors import DecodeError
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.order.indices import span
from pixelpipe.sources.objects import Errors, ObjectTable, Values, parse_cells
from pixelpipe.storage.paths import DataPath, file_named
from pixelpipe.storage.ranges import Container, Ranges
from pixelpipe.storage.streams import FileSlice
from pixelpipe.storage.terminal import warn
from pixelpipe.types import Ints, Json

_PATH = re.compile(rf"[^\s/\\]*[/\\]\S*|.*\.(?:{'|'.join(IMAGE_EXTENSIONS)})", re.IGNORECASE | re.DOTALL)
_ENOUGH_BOXES = 20


class ChunkedColumn:
    """One column of one part. Each of its chunks is passed through `prepare` when a row of it is first asked for."""

    def __init__(
        self, chunks: Iterable[ArrowArray], prepare: Callable[[ArrowArray], object] = lambda chunk: chunk
    ) -> None:
        self._chunks = [chunk for chunk in chunks if len(chunk)]
        self._starts = [0, *accumulate(map(len, self._chunks))]
        self._prepared: list[object] = [None] * len(self._chunks)
        self._prepare = prepare

    def find(self, row: int) -> tuple[Any, int]:
        """The chunk that holds a row, and the row's place in it."""
        number = bisect_right(self._starts, row) - 1
        if (chunk := self._prepared[number]) is None:
            chunk = self._prepared[number] = self._prepare(self._chunks[number])
        return chunk, row - self._starts[number]


class TablePart:
    """One file of a table, or a whole table in memory. `source` is the file's full path or URL."""

    name: str
    source: str | None = None

    def cells(self, reader: ColumnReader) -> ChunkedColumn:
        """The column that a reader reads. It is parsed when it is first asked for."""
        raise NotImplementedError


class Rows(NamedTuple):
    """The rows of one read: item i is row `numbers[i]` of `parts[i]`."""

    parts: Sequence[TablePart]
    numbers: Sequence[int]

    def find(self, reader: ColumnReader) -> list[tuple[Any, int]]:
        return [part.cells(reader).find(row) for part, row in zip(self.parts, self.numbers, strict=True)]

    def where(self, column: str, item: int) -> str:
        return f"{self.parts[item].name}, column {column!r}, row {self.numbers[item]}"


class ColumnReader:
    """Reads any column, as Python values. `leaf` is what must be parsed for it, and `fields` are what it gives."""

    def __init__(self, column: str, leaf: str | None = None) -> None:
        self.column = column
        self.leaf = leaf or column
        self.fields: Sequence[str] = (column,)

    def prepare(self, array: ArrowArray) -> object:
        """What to keep of one Arrow array of the column."""
        return array

    def read(self, rows: Rows, errors: Errors) -> Sequence[Column]:
        """A column for each field. Rows that are bad samples are put in `errors`."""
        return [Objects(self.values(rows))]

    def values(self, rows: Rows) -> list[Json]:
        return [array[place].as_py() for array, place in rows.find(self)]


class NumberReader(ColumnReader):
    """Numbers. A null is NaN among floats, and otherwise None."""

    def __init__(self, column: str, dtype: DTypeLike) -> None:
        super().__init__(column)
        self._dtype = np.dtype(dtype)

    def prepare(self, array: ArrowArray) -> object:
        if array.null_count and self._dtype.kind != "f":
            return np.array(array.to_pylist(), object)
        return array.cast(arrow().from_numpy_dtype(self._dtype)).to_numpy(zero_copy_only=False)

    def read(self, rows: Rows, errors: Errors) -> Sequence[Column]:
        values = [array.item(place) for array, place in rows.find(self)]
        return [
            Objects(values) if None in values else Arrays(np.array(values, self._dtype), span(0, len(values)), True)
        ]


class TensorReader(ColumnReader):
    """Lists of numbers whose length is fixed."""

    def __init__(self, column: str, dtype: DTypeLike) -> None:
        super().__init__(column)
        self._dtype = np.dtype(dtype)

    def prepare(self, array: ArrowArray) -> object:
        return getattr(array, "storage", array)

    def read(self, rows: Rows, errors: Errors) -> Sequence[Column]:
        tensors: list[torch.Tensor | None] = []
        for item, values in enumerate(self.values(rows)):
            try:
                tensors.append(None if values is None else torch.from_numpy(np.array(values, self._dtype)))
            except (TypeError, ValueError):
                errors[item] = SampleError(f"{rows.where(self.column, item)} holds a null among its numbers")
                tensors.append(None)
        return [Objects(tensors)]


class TextReader(ColumnReader):
    """Text. What may be a path is marked with the file that it came from. With `paths`, that is every value."""

    def __init__(self, column: str, paths: bool, leaf: str | None = None) -> None:
        super().__init__(column, leaf)
        self._paths = paths

    def prepare(self, array: ArrowArray) -> object:
        if arrow().types.is_struct(array.type):
            return array.flatten()[array.type.get_field_index("path")]
        return array

    def read(self, rows: Rows, errors: Errors) -> Sequence[Column]:
        return [Objects([self.value(rows, item) for item in range(len(rows.parts))])]

    def value(self, rows: Rows, item: int) -> str | NullImage | None:
        part = rows.parts[item]
        array, place = part.cells(self).find(rows.numbers[item])
        text: str | None = array[place].as_py()
        if text is None:
            return NullImage(rows.where(self.column, item)) if self._paths else None
        if part.source is not None and (self._paths or _PATH.fullmatch(text)):
            return DataPath.of(text, part.source, rows.where(self.column, item))
        return text


class NestedReader(ColumnReader):
    """Lists and structs that hold text, some of which may be paths."""

    def values(self, rows: Rows) -> list[Json]:
        found = zip(super().values(rows), rows.parts, strict=True)
        return [
            value if part.source is None else _tied(value, part.source, rows.where(self.column, item))
            for item, (value, part) in enumerate(found)
        ]


def _tied(value: object, source: str, where: str, is_path: bool = False) -> object:
    """The value, with each path in it marked as coming from the file `source`."""
    if isinstance(value, dict):
        return {key: _tied(inner, source, where, key == "path") for key, inner in value.items()}
    if isinstance(value, list):
        return [_tied(inner, source, where) for inner in value]
    if isinstance(value, str) and (is_path or _PATH.fullmatch(value)):
        return DataPath.of(value, source, where)
    return value


class PartitionReader(ColumnReader):
    """A value that is in no column, but in the name of each file's folder, as in `label=7/`."""

    def __init__(self, column: str, values: Mapping[str, object]) -> None:
        super().__init__(column)
        self.leaf = ""
        self._values = values

    def values(self, rows: Rows) -> list[Json]:
        return [self._values[part.source or ""] for part in rows.parts]


class ObjectReader(ColumnReader):
    """An `objects` column. `names` maps each key of an object to its field, and `dtypes` are those of numeric fields.

    With no `box_format`, boxes are taken to be COCO's, with a warning if they look like corners.
    """

    def __init__(
        self, names: dict[str, str], dtypes: Mapping[str, DTypeLike], box_format: str | None, categories: Sequence[str]
    ) -> None:
        super().__init__("objects")
        self.fields = list(names.values())
        self._names, self._dtypes, self._categories = names, dtypes, categories
        self._box_format = box_format or "xywh"
        self._doubting, self._like_corners = box_format is None, 0

    def read(self, rows: Rows, errors: Errors) -> Sequence[Column]:
        where = partial(rows.where, self.column)
        counts, lists = parse_cells(self.values(rows), self._names, where, errors)
        if self._doubting:
            self._doubt(lists["boxes"], rows)
        fields = {field: self._typed(field, values) for field, values in lists.items()}
        columns = ObjectTable.of(
            counts, fields, where, box_format=self._box_format, categories=self._categories, errors=errors
        ).columns()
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

    def _doubt(self, boxes: list[list[float]], rows: Rows) -> None:
        """A box that is wider than it is far from the left edge, and so on, is not rare. Twenty and no others are."""
        self._doubting = all(width >= x and height >= y for x, y, width, height in boxes)
        self._like_corners += sum(min(x, y) * 2 > min(width, height) for x, y, width, height in boxes)
        if self._doubting and self._like_corners >= _ENOUGH_BOXES:
            self._doubting = False
            warn(
                f"the boxes of {rows.parts[0].name} are read as (x, y, width, height), but look like two corners: "
                'pass box_format="xyxy" to pp.parquet if they are, or "xywh" if they are not'
            )


class ByteRanges:
    """Value i is `sizes[i]` bytes at `offsets[i]` of `data`; or if that is negative, at `~offsets[i]` of `unpacked`."""

    def __init__(self, data: Container, offsets: Ints, sizes: Ints, unpacked: Container = b"") -> None:
        self.data, self.unpacked = data, unpacked
        self.offsets, self.sizes = offsets.data, sizes.data  # memory views index several times faster

    def __len__(self) -> int:
        return len(self.sizes)


class FileReader(ColumnReader):
    """Files: plain bytes, or a struct of `bytes` and `path`. They stay where they lie, for the native core to read."""

    def __init__(self, column: str, struct: bool, images: bool, paths: bool = False) -> None:
        super().__init__(column, f"{column}.bytes" if struct else column)
        self.images = images
        self._extension = "img" if images else "bin"
        self._paths = TextReader(column, True, f"{column}.path") if paths else None

    def prepare(self, array: ArrowArray) -> ByteRanges:
        if arrow().types.is_struct(array.type):
            array = array.flatten()[array.type.get_field_index("bytes")]
        return ByteRanges(*binary_parts(array))

    def read(self, rows: Rows, errors: Errors) -> Sequence[Column]:
        containers, offsets, sizes = [], [], []
        for located, place in rows.find(self):
            offset = located.offsets[place]
            containers.append(located.data if offset >= 0 else located.unpacked)
            offsets.append(offset if offset >= 0 else ~offset)
            sizes.append(located.sizes[place])
        firsts: dict[int, int] = {}
        owners = np.array([firsts.setdefault(id(container), item) for item, container in enumerate(containers)], int)
        name_of = partial(rows.where, self.column)
        ranges = Ranges(containers, owners, np.array(offsets, int), np.array(sizes, int), name_of, span(0, len(sizes)))
        if -1 not in sizes:
            return [self.whole(ranges)]
        values = zip(sizes, self.whole(ranges), strict=True)
        return [
            Objects([self.elsewhere(rows, item) if size < 0 else value for item, (size, value) in enumerate(values)])
        ]

    def whole(self, ranges: Ranges) -> Files:
        return Files(ranges, self._extension)

    def elsewhere(self, rows: Rows, item: int) -> object:
        """The value of a row that holds no bytes."""
        if not isinstance(path := self.path(rows, item), str):
            return path if self.images else None
        try:
            return UnreadFile(FileSlice(file_named(path)), self._extension)
        except ValueError as error:
            return failing(DecodeError(str(error)))

    def path(self, rows: Rows, item: int) -> str | NullImage | None:
        return NullImage(rows.where(self.column, item)) if self._paths is None else self._paths.value(rows, item)
