"""Forms: how each kind of column in a table becomes fields of samples."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from pixelpipe.chunks.columns import Arrays, Column, Objects
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import NullImage, UnreadFile, failing
from pixelpipe.errors import SampleError
from pixelpipe.formats.parquet import arrow, binary_parts
from pixelpipe.image.errors import DecodeError
from pixelpipe.image.extensions import IMAGE_EXTENSIONS
from pixelpipe.order.indices import span
from pixelpipe.sources.tables.rows import Rows
from pixelpipe.storage.paths import DataPath, file_named
from pixelpipe.storage.ranges import Container, Ranges
from pixelpipe.storage.streams import FileSlice

_PATH = re.compile(rf"[^\s/\\]*[/\\]\S*|.*\.(?:{'|'.join(IMAGE_EXTENSIONS)})", re.IGNORECASE | re.DOTALL)


class Form:
    """Any column, as Python values. `leaf` is what must be parsed for it, and `fields` are what it gives."""

    def __init__(self, column: str, leaf: str | None = None) -> None:
        self.column = column
        self.leaf = leaf or column
        self.fields: Sequence[str] = (column,)

    def prepare(self, array: Any) -> Any:
        """What to keep of one Arrow array of the column."""
        return array

    def read(self, rows: Rows, errors: dict[int, Exception]) -> Sequence[Column]:
        """A column for each field. Rows that are bad samples are put in `errors`."""
        return [Objects(self.values(rows))]

    def values(self, rows: Rows) -> list[Any]:
        return [array[place].as_py() for array, place in rows.find(self)]


class Numbers(Form):
    """A null is NaN among floats, and otherwise None."""

    def __init__(self, column: str, dtype: Any) -> None:
        super().__init__(column)
        self._dtype = np.dtype(dtype)

    def prepare(self, array: Any) -> Any:
        if array.null_count and self._dtype.kind != "f":
            return np.array(array.to_pylist(), object)
        return array.cast(arrow().from_numpy_dtype(self._dtype)).to_numpy(zero_copy_only=False)

    def read(self, rows: Rows, errors: dict[int, Exception]) -> Sequence[Column]:
        values = [array.item(place) for array, place in rows.find(self)]
        return [
            Objects(values) if None in values else Arrays(np.array(values, self._dtype), span(0, len(values)), True)
        ]


class Tensors(Form):
    """Lists of numbers whose length is fixed."""

    def __init__(self, column: str, dtype: Any) -> None:
        super().__init__(column)
        self._dtype = np.dtype(dtype)

    def prepare(self, array: Any) -> Any:
        return getattr(array, "storage", array)

    def read(self, rows: Rows, errors: dict[int, Exception]) -> Sequence[Column]:
        tensors: list[Any] = []
        for item, values in enumerate(self.values(rows)):
            try:
                tensors.append(None if values is None else torch.from_numpy(np.array(values, self._dtype)))
            except (TypeError, ValueError):
                errors[item] = SampleError(f"{rows.where(self.column, item)} holds a null among its numbers")
                tensors.append(None)
        return [Objects(tensors)]


class Texts(Form):
    """What may be a path stays tied to the file that it came from. With `paths`, that is every value."""

    def __init__(self, column: str, paths: bool, leaf: str | None = None) -> None:
        super().__init__(column, leaf)
        self._paths = paths

    def prepare(self, array: Any) -> Any:
        if arrow().types.is_struct(array.type):
            return array.flatten()[array.type.get_field_index("path")]
        return array

    def read(self, rows: Rows, errors: dict[int, Exception]) -> Sequence[Column]:
        return [Objects([self.value(rows, item) for item in range(len(rows.parts))])]

    def value(self, rows: Rows, item: int) -> Any:
        part = rows.parts[item]
        array, place = part.cells(self).find(rows.numbers[item])
        text = array[place].as_py()
        if text is None:
            return NullImage(rows.where(self.column, item)) if self._paths else None
        if part.source is not None and (self._paths or _PATH.fullmatch(text)):
            return DataPath.of(text, part.source, rows.where(self.column, item))
        return text


class Nested(Form):
    """Lists and structs that hold text, some of which may be paths."""

    def values(self, rows: Rows) -> list[Any]:
        found = zip(super().values(rows), rows.parts, strict=True)
        return [
            value if part.source is None else _tied(value, part.source, rows.where(self.column, item))
            for item, (value, part) in enumerate(found)
        ]


def _tied(value: Any, source: str, where: str, is_path: bool = False) -> Any:
    if isinstance(value, dict):
        return {key: _tied(inner, source, where, key == "path") for key, inner in value.items()}
    if isinstance(value, list):
        return [_tied(inner, source, where) for inner in value]
    return (
        DataPath.of(value, source, where) if isinstance(value, str) and (is_path or _PATH.fullmatch(value)) else value
    )


class Partition(Form):
    """A value that is in no column, but in the name of each file's folder, as in `label=7/`."""

    def __init__(self, column: str, values: Mapping[str, Any]) -> None:
        super().__init__(column)
        self.leaf = ""
        self._values = values

    def values(self, rows: Rows) -> list[Any]:
        return [self._values[part.source or ""] for part in rows.parts]


class Located:
    """Value i is `sizes[i]` bytes at `offsets[i]` of `data`; or if that is negative, at `~offsets[i]` of `unpacked`."""

    def __init__(self, data: Container, offsets: Any, sizes: Any, unpacked: Container = b"") -> None:
        self.data, self.unpacked = data, unpacked
        self.offsets, self.sizes = offsets.data, sizes.data  # memory views index several times faster

    def __len__(self) -> int:
        return len(self.sizes)


class Stored(Form):
    """Files: plain bytes, or a struct of `bytes` and `path`. They stay where they lie, for the native core to read."""

    def __init__(self, column: str, struct: bool, images: bool, paths: bool = False) -> None:
        super().__init__(column, f"{column}.bytes" if struct else column)
        self.images = images
        self._extension = "img" if images else "bin"
        self._paths = Texts(column, True, f"{column}.path") if paths else None

    def prepare(self, array: Any) -> Located:
        if arrow().types.is_struct(array.type):
            array = array.flatten()[array.type.get_field_index("bytes")]
        return Located(*binary_parts(array))

    def read(self, rows: Rows, errors: dict[int, Exception]) -> Sequence[Column]:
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

    def elsewhere(self, rows: Rows, item: int) -> Any:
        """The value of a row that holds no bytes."""
        if not isinstance(path := self.path(rows, item), str):
            return path if self.images else None
        try:
            return UnreadFile(FileSlice(file_named(path)), self._extension)
        except ValueError as error:
            return failing(DecodeError(str(error)))

    def path(self, rows: Rows, item: int) -> str | NullImage:
        return NullImage(rows.where(self.column, item)) if self._paths is None else self._paths.value(rows, item)
