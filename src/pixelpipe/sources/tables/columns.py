"""A dict of equally long columns."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import DTypeLike

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Column, Columns, Objects, Texts
from pixelpipe.chunks.context import Context
from pixelpipe.errors import call_user_code
from pixelpipe.fields import IMAGE, KEY, Schema
from pixelpipe.image import _core
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.python_objects import PLAIN, by_position, identities, spread
from pixelpipe.types import Array, Ints

_SMALL_IMAGE = 3 * 64 * 64  # values


class ColumnSource(Source):
    """Equally long columns. Numeric arrays are never taken apart into samples unless a stage needs that."""

    def __init__(self, columns: Mapping[str, Any], name: str | None = None) -> None:
        self._name = name
        lengths = {field: len(column) if hasattr(column, "__len__") else None for field, column in columns.items()}
        if len(set(lengths.values())) != 1 or None in lengths.values():
            raise ValueError(f"a dict given to Pipe must hold columns of one length, but the lengths are {lengths}")
        self._length = len(next(iter(columns.values())))
        self._columns = {field: _as_array(column) for field, column in columns.items()}

    def __len__(self) -> int:
        return self._length

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        columns: Columns = {} if KEY in self._columns else {KEY: Texts(_core.numerals(np.asarray(indices, np.int64)))}
        chunk, lazy = Chunk(columns, keys), []
        for field, column in self._columns.items():
            if field != KEY and not context.wants(field):
                continue
            if isinstance(column, Column):
                columns[field] = column.take(indices)
            elif _is_numeric(column):
                columns[field] = Arrays(column, indices)
            elif hasattr(column, "__getitems__"):  # torch's name for reading many at once
                columns[field] = Objects(column.__getitems__(indices.tolist()))
            elif type(column) in PLAIN:
                columns[field] = Objects([column[row] for row in indices.tolist()])
            else:
                columns[field] = Objects(indices.tolist())
                lazy.append(field)
        for field in lazy:  # the user's code, which may fail for one row
            values = chunk.each(partial(call_user_code, self._columns[field].__getitem__), chunk.columns[field])
            chunk.columns[field] = Objects(values)
        return chunk

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_columns": {field: _by_reference(column) for field, column in self._columns.items()}}

    def _info(self) -> Info:
        image = self._columns.get(IMAGE)
        plain = [isinstance(c, Column) or _is_numeric(c) for field, c in self._columns.items() if field != KEY]
        return Info(
            self._name or f"Pipe(columns {', '.join(self._columns)})",
            Schema(frozenset({KEY, *self._columns}), opaque=not all(plain)),
            small=isinstance(image, np.ndarray) and _is_numeric(image) and image[:1].size <= _SMALL_IMAGE,
        )

    def fingerprint(self) -> str:
        if KEY in self._columns:
            return digest(self._length, *identities(self._columns[KEY]))
        parts: list[object] = [self._length]
        for _, column in sorted(self._columns.items()):
            if _is_numeric(column):
                parts.append(np.ascontiguousarray(column if column.ndim == 1 else column[spread(self._length, 16)]))
            elif type(column) in PLAIN:
                parts += identities(column)
        return digest(*parts)


def _as_array(column: Any) -> Any:
    column = by_position(column)
    if isinstance(column, torch.Tensor) and column.is_cpu and column.dtype != torch.bfloat16:
        return column.detach().numpy()
    if _is_numeric(column):
        return np.asarray(column, column.dtype.newbyteorder("="))
    return column


class _Mapped:
    """Pickles a view of a memory map as its place in the file, and unpickles as that view."""

    def __init__(self, view: Array, whole: np.memmap[Any, Any]) -> None:
        offset = whole.offset + view.ctypes.data - whole.ctypes.data
        self._place = (whole.filename, offset, view.shape, view.dtype, view.strides)

    def __reduce__(self) -> tuple[object, ...]:
        return _map_again, self._place


def _map_again(path: str, offset: int, shape: tuple[int, ...], dtype: DTypeLike, strides: tuple[int, ...]) -> Array:
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r"), offset, strides)


def _by_reference(column: Any) -> object:
    whole = column
    while isinstance(whole, np.ndarray) and isinstance(whole.base, np.ndarray):
        whole = whole.base
    return _Mapped(column, whole) if isinstance(whole, np.memmap) and whole.mode == "r" and whole.filename else column


def _is_numeric(column: object) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf"
