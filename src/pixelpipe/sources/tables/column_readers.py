"""A reader for each kind of Arrow column, which turns some of its rows into fields of samples."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike

from pixelpipe.chunks.columns import Arrays, Column, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import NullImage, UnreadFile, failing
from pixelpipe.errors import SampleError
from pixelpipe.formats.parquet import ArrowArray, arrow, binary_parts
from pixelpipe.image.errors import DecodeError
from pixelpipe.order.indices import span
from pixelpipe.sources.objects import Errors
from pixelpipe.storage.paths import DataPath, file_named, mark_paths, may_be_path
from pixelpipe.storage.ranges import Container, Ranges
from pixelpipe.storage.streams import FileSlice
from pixelpipe.types import Ints, Json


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
    length: int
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

    def check(self, rows: Rows, context: Context) -> None:
        """Raises for a fault of the whole column, before these rows are read."""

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
        return array.to_numpy(zero_copy_only=False).astype(self._dtype, copy=False)

    def read(self, rows: Rows, errors: Errors) -> Sequence[Column]:
        values = [array.item(place) for array, place in rows.find(self)]
        return [
            Objects(values) if None in values else Arrays(np.array(values, self._dtype), span(0, len(values)), True)
        ]


class TensorReader(ColumnReader):
    """Lists of numbers whose length is fixed. Arrow's tensors are flat lists, whose type has their shape."""

    def __init__(self, column: str, dtype: DTypeLike) -> None:
        super().__init__(column)
        self._dtype = np.dtype(dtype)

    def prepare(self, array: ArrowArray) -> object:
        type = array.type
        is_tensor = getattr(type, "extension_name", None) == "arrow.fixed_shape_tensor"
        return getattr(array, "storage", array), *((type.shape, type.permutation) if is_tensor else (None, None))

    def read(self, rows: Rows, errors: Errors) -> Sequence[Column]:
        tensors: list[torch.Tensor | None] = []
        for item, ((array, shape, axes), place) in enumerate(rows.find(self)):
            try:
                numbers = None if (values := array[place].as_py()) is None else np.array(values, self._dtype)
            except (TypeError, ValueError):
                errors[item] = SampleError(f"{rows.where(self.column, item)} holds a null among its numbers")
                numbers = None
            if numbers is not None and shape is not None:
                numbers = numbers.reshape(shape).transpose(axes or range(len(shape))).copy()
            tensors.append(None if numbers is None else torch.from_numpy(numbers))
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
        if part.source is not None and (self._paths or may_be_path(text)):
            return DataPath.of(text, part.source, rows.where(self.column, item))
        return text


class NestedReader(ColumnReader):
    """Lists and structs that hold text, some of which may be paths."""

    def values(self, rows: Rows) -> list[Json]:
        found = zip(super().values(rows), rows.parts, strict=True)
        return [
            value if part.source is None else mark_paths(value, part.source, rows.where(self.column, item))
            for item, (value, part) in enumerate(found)
        ]


class PartitionReader(ColumnReader):
    """A value that is in no column, but in the name of each file's folder, as in `label=7/`."""

    def __init__(self, column: str, values: Mapping[str, object]) -> None:
        super().__init__(column)
        self.leaf = ""
        self._values = values

    def values(self, rows: Rows) -> list[Json]:
        return [self._values[part.source or ""] for part in rows.parts]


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
