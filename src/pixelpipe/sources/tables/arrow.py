"""Arrow tables and Hugging Face datasets, read where they lie in memory."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from torch.utils.data import Subset

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Column, Columns, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.files import Files
from pixelpipe.chunks.lazy import Call, UnreadFile
from pixelpipe.errors import call_user_code
from pixelpipe.fields import IMAGE, KEY, Schema
from pixelpipe.image.decoder import ImageDecoder
from pixelpipe.image.errors import blaming, name_of
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.box_formats import checked_format
from pixelpipe.sources.objects import Errors
from pixelpipe.sources.tables.column_readers import (
    ChunkedColumn,
    ColumnReader,
    FileReader,
    NumberReader,
    Rows,
    TablePart,
)
from pixelpipe.sources.tables.layout import (
    TableLayout,
    describe_type,
    feature_type,
    features_of,
    layout_of,
    with_objects,
)
from pixelpipe.sources.tables.object_reader import BoxOptions
from pixelpipe.storage.ranges import Ranges
from pixelpipe.storage.streams import FileSlice, Readable, read_all
from pixelpipe.types import Ints, Json

_COMPARED_ROWS = 1024


def table_source(data: Any, box_format: str | None = None) -> Source | None:
    """The source for an Arrow table or a `datasets.Dataset`, if that is what this is."""
    boxes = BoxOptions(checked_format(box_format))
    pyarrow, datasets = sys.modules.get("pyarrow"), sys.modules.get("datasets")
    if pyarrow is not None and type(data) in (pyarrow.Table, pyarrow.RecordBatch):
        return ArrowTable(pyarrow.table(data), boxes)
    if type(data) is getattr(datasets, "DatasetDict", None):
        raise TypeError(
            f"Pipe takes one split of a DatasetDict: choose from {list(data)}, as in pp.Pipe(data['train'])"
        )
    whole: Any = data.dataset if type(data) is Subset else data
    # With a format or a transform of its own, it must be read through its own code.
    if type(whole) is getattr(datasets, "Dataset", None) and whole.format["type"] is None:
        if whole is not data:
            whole = whole.select(np.arange(len(whole))[np.asarray(data.indices, int)])
        return HubDataset(whole, boxes)
    if box_format is not None:
        raise TypeError(
            "box_format= is for an Arrow table, or a Hugging Face dataset with no format or transform of its own, "
            f"not this {type(data).__name__}: make `boxes` with .map"
        )
    return None


class _InMemory(TablePart):
    def __init__(self, name: str, table: Any) -> None:
        self.name, self.length = name, len(table)
        self._table = table
        self._cells: dict[ColumnReader, ChunkedColumn] = {}

    def cells(self, reader: ColumnReader) -> ChunkedColumn:
        if reader not in self._cells:
            self._cells[reader] = ChunkedColumn(self._table.column(reader.column).chunks, reader.prepare)
        return self._cells[reader]


class ArrowTable(Source):
    """An Arrow table, whose columns mean what they would in a Parquet file."""

    def __init__(self, table: Any, boxes: BoxOptions) -> None:
        self._table, self._boxes = table, boxes
        self._part = _InMemory("Pipe(Table)", table)
        self._layout = layout_of(table.schema, self._part.name, boxes)
        self.class_names = self._layout.class_names

    def __reduce__(self) -> tuple[object, ...]:
        return ArrowTable, (self._table, self._boxes)

    def __len__(self) -> int:
        return len(self._table)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        numbers = indices.tolist()
        columns: Columns = {KEY: Objects(list(map(str, numbers)))}
        return self._layout.read(Rows([self._part] * len(numbers), numbers), columns, keys, context)

    def _info(self) -> Info:
        schema = Schema(frozenset([KEY, *self._layout.fields]), self._layout.kinds)
        return Info(self._part.name, schema, self._layout.categories)

    def fingerprint(self) -> str:
        numbers = range(0, len(self), len(self) // _COMPARED_ROWS + 1)
        rows, parts = Rows([self._part] * len(numbers), numbers), list[object]()
        for reader in self._layout.readers:
            if isinstance(reader, FileReader):
                parts.append([located.sizes[place] for located, place in rows.find(reader)])
            elif isinstance(reader, NumberReader):
                parts.append([array.item(place) for array, place in rows.find(reader)])
        return digest(len(self), *parts)


class HubImageDecoder(ImageDecoder):
    """Opens an image as the `datasets` package does, which is what a sample holds until `.decode()` says otherwise."""

    def __init__(self, feature: Any, is_final: bool) -> None:
        super().__init__(color=None)
        self.output = self.decode_example = feature.decode_example
        self.is_final = is_final

    def __call__(self, source: Readable, kind: str = "image") -> object:
        data = read_all(source)
        with blaming(name_of(source)):
            return self.decode_example({"bytes": data, "path": None})


class _HubImageReader(FileReader):
    def __init__(self, column: str, feature: Any, is_final: bool) -> None:
        super().__init__(column, struct=True, images=True, paths=True)
        self._decoder = HubImageDecoder(feature, is_final)

    def whole(self, ranges: Ranges) -> Files:
        return Files.images(ranges, self._decoder)

    def elsewhere(self, rows: Rows, item: int) -> object:
        path = self.path(rows, item)
        if not isinstance(path, str):
            return None if self._decoder.is_final else path
        if "://" in path:
            return Call(partial(call_user_code, self._decoder.decode_example), {"bytes": None, "path": path})
        return UnreadFile(FileSlice(path), "img", self._decoder)


class _HubFeatureReader(ColumnReader):
    """A column that only the dataset can decode, such as audio."""

    def __init__(self, column: str, features: Any) -> None:
        super().__init__(column)
        self._features = type(features)({column: features[column]})

    def read(self, rows: Rows, errors: Errors) -> Sequence[Column]:
        return [Objects([Call(self._decode, value) for value in self.values(rows)])]

    def _decode(self, value: object) -> object:
        return call_user_code(self._features.decode_example, {self.column: value})[self.column]


def _is_plain(feature: Json) -> bool:
    """Whether the dataset gives this column's values as they are stored."""
    if isinstance(feature, dict) and feature_type(feature) is None:
        return all(map(_is_plain, feature.values()))
    if feature_type(feature) in ("List", "LargeList", "Sequence"):
        return _is_plain(feature["feature"])
    return (
        all(map(_is_plain, feature)) if isinstance(feature, list) else feature_type(feature) in ("Value", "ClassLabel")
    )


class HubDataset(Source):
    """A `datasets.Dataset`. Samples are its own, field for field, but an image stays as bytes until it is needed.

    Only a box format from the user turns its objects into `boxes` and `labels`.
    """

    def __init__(self, dataset: Any, boxes: BoxOptions) -> None:
        self._dataset, self._boxes = dataset, boxes
        self._part = _InMemory("Pipe(Dataset)", dataset.data.table)
        shown = dataset.format
        names = [name for name in dataset.column_names if shown["output_all_columns"] or name in shown["columns"]]
        features = features_of(dataset.features.arrow_schema)
        readers = [self._reader(name, features[name]) for name in names]
        kinds: dict[str, str] = {}
        if boxes.format is not None:
            readers, kinds = with_objects(readers, dataset.data.schema, self._part.name, boxes)
        self._layout = TableLayout(readers, {name: features[name] for name in names}, kinds)
        self.class_names = self._layout.class_names

    def _reader(self, name: str, feature: Json) -> ColumnReader:
        features, type = self._dataset.features, self._dataset.data.schema.field(name).type
        if feature_type(feature) == "Image" and feature.get("decode", True) and feature.get("mode") in (None, "RGB"):
            return _HubImageReader(name, features[name], is_final=name != IMAGE and IMAGE in features)
        if describe_type(type) == "integers" and feature.get("dtype") != "uint64":
            return NumberReader(name, np.int64)
        return ColumnReader(name) if _is_plain(feature) else _HubFeatureReader(name, features)

    def __reduce__(self) -> tuple[object, ...]:
        return HubDataset, (self._dataset, self._boxes)

    def __len__(self) -> int:
        return len(self._dataset)

    @cached_property
    def _chosen(self) -> Ints | None:
        """The rows that `select`, `shuffle`, `filter` and the like have left."""
        chosen = self._dataset._indices
        return None if chosen is None else chosen.column(0).to_numpy()

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        numbers = (indices if self._chosen is None else self._chosen[indices]).tolist()
        return self._layout.read(Rows([self._part] * len(numbers), numbers), {}, keys, context)

    def _info(self) -> Info:
        return Info(
            self._part.name, Schema(frozenset(self._layout.fields), self._layout.kinds), self._layout.categories
        )

    def fingerprint(self) -> str:
        return digest(len(self))
