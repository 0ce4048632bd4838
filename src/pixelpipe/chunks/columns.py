"""Columns: one field of many samples, as a list or as rows of an array."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pixelpipe.order.indices import joined
from pixelpipe.order.keys import Ints


class Marker(enum.Enum):
    MISSING = "the value of a field that this sample lacks"
    WHOLE = "the name of the column that holds samples that are not dicts"


MISSING, WHOLE = Marker.MISSING, Marker.WHOLE


class ArrayColumn:
    """Some rows of one array, which the native core and collation take without any Python per sample.

    A row is a scalar or a tensor. The tensor is a copy, unless the array is `owned`: made for these samples.
    """

    __slots__ = ("array", "owned", "rows")

    def __init__(self, array: NDArray[Any], rows: Ints, owned: bool = False) -> None:
        self.array = array
        self.rows = rows
        self.owned = owned

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, row: int) -> Any:
        value = self.array[self.rows[row]]
        if self.array.ndim == 1:
            return value if self._narrow else value.item()
        return torch.from_numpy(value if self.owned else np.array(value, order="C"))

    def __iter__(self) -> Iterator[Any]:
        if self.array.ndim == 1 and not self._narrow:
            values: list[Any] = self.array[self.rows].tolist()
            return iter(values)
        return map(self.__getitem__, range(len(self.rows)))

    @property
    def _narrow(self) -> bool:
        """Whether they are floats that would be batched as float64 if they became Python's."""
        return self.array.dtype.kind == "f" and self.array.itemsize < 8

    def __reduce__(self) -> tuple[Any, ...]:
        return ArrayColumn, (self.stacked(), np.arange(len(self.rows)), True)

    def stacked(self) -> NDArray[Any]:
        """The rows as one contiguous array that nothing else will write to."""
        if self.owned and self.rows.tolist() == list(range(len(self.rows))):
            return self.array[: len(self.rows)]
        return np.ascontiguousarray(self.array[self.rows])


Column = list[Any] | ArrayColumn
Columns = dict[Any, Column]


def take(column: Column, rows: Ints) -> Column:
    if isinstance(column, ArrayColumn):
        return ArrayColumn(column.array, column.rows[rows], column.owned)
    return [column[row] for row in rows.tolist()]


def concatenate(columns: Sequence[Column]) -> Column:
    first = columns[0]
    if isinstance(first, ArrayColumn):
        rows = [column.rows for column in columns if isinstance(column, ArrayColumn) and column.array is first.array]
        if len(rows) == len(columns):
            return ArrayColumn(first.array, joined(rows), first.owned)
    return [value for column in columns for value in column]


def from_samples(samples: Sequence[Any]) -> Columns:
    rows = [sample if isinstance(sample, dict | Mapping) else {WHOLE: sample} for sample in samples]
    fields = dict.fromkeys(field for row in rows for field in row)
    return {field: [row.get(field, MISSING) for row in rows] for field in fields}


def to_samples(columns: Columns, count: int) -> list[Any]:
    samples: list[dict[Any, Any]] = [{} for _ in range(count)]
    for field, column in columns.items():
        for sample, value in zip(samples, column, strict=True):
            if value is not MISSING:
                sample[field] = value
    return [sample.get(WHOLE, sample) for sample in samples] if WHOLE in columns else samples
