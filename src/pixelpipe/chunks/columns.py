"""Columns: one field of many samples."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
import torch

from pixelpipe.chunks.lazy import Lazy
from pixelpipe.image.half_floats import as_tensor
from pixelpipe.order.indices import counts_up, joined, span
from pixelpipe.types import Array, Ints

C = TypeVar("C", bound="Column")


class Marker(enum.Enum):
    MISSING = "the value of a field that this sample lacks"
    WHOLE = "the name of the column that holds samples that are not dicts"


MISSING, WHOLE = Marker.MISSING, Marker.WHOLE


class Column:  # not an ABC, whose isinstance check is several times slower
    """Immutable. All kinds but `Objects` are flat arrays, and make a Python object for a row only in `values`."""

    __slots__ = ()

    def __len__(self) -> int:
        raise NotImplementedError

    def take(self, rows: Ints) -> Column:
        raise NotImplementedError

    def values(self) -> list[Any]:
        """Each row as its sample holds it, which may be `MISSING` or a `Lazy`."""
        raise NotImplementedError

    def _extended(self: C, rest: Sequence[C]) -> Column | None:
        """These rows and then the others', if they fit in one column of this kind."""
        return None

    @property
    def lazy(self) -> bool:
        """Whether any value is a `Lazy`."""
        return False

    @property
    def complete(self) -> bool:
        """Whether no value is `MISSING`."""
        return True

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values())

    def __getitem__(self, row: int) -> Any:
        return self.take(np.array([row])).values()[0]


FieldName: TypeAlias = Hashable  # text, unless it is `WHOLE` or a key of the user's own dict
Columns: TypeAlias = dict[Any, Column]  # by `FieldName`


def concat(columns: Sequence[Column]) -> Column:
    first, *rest = columns
    whole = first._extended(rest) if all(type(column) is type(first) for column in rest) else None
    return Objects([value for column in columns for value in column.values()]) if whole is None else whole


class Objects(Column):
    """Any values, among them calls that are put off until their result is needed."""

    __slots__ = ("items",)

    def __init__(self, items: list[Any]) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> Any:
        return self.items[row]

    def take(self, rows: Ints) -> Objects:
        return Objects(list(map(self.items.__getitem__, rows.tolist())))

    def values(self) -> list[Any]:
        return self.items

    @property
    def types(self) -> set[type]:
        return set(map(type, self.items))

    @property
    def lazy(self) -> bool:
        return any(issubclass(kind, Lazy) for kind in self.types)

    @property
    def complete(self) -> bool:
        return Marker not in self.types


class Texts(Objects):
    """Strings, such as samples' names. Nothing needs to look at each to know that."""

    __slots__ = ()

    @property
    def types(self) -> set[type]:
        return {str}

    @property
    def lazy(self) -> bool:
        return False

    def take(self, rows: Ints) -> Texts:
        return Texts(super().take(rows).items)

    def _extended(self, rest: Sequence[Texts]) -> Texts:
        return Texts([text for column in (self, *rest) for text in column.items])


class Arrays(Column):
    """Some rows of one array. A row is a number or a tensor, which is a copy unless the array is `owned`: made for
    these samples."""

    __slots__ = ("array", "owned", "rows")

    def __init__(self, array: Array, rows: Ints, owned: bool = False) -> None:
        self.array = array
        self.rows = rows
        self.owned = owned

    def __len__(self) -> int:
        return len(self.rows)

    def __reduce__(self) -> tuple[object, ...]:
        return Arrays, (self.stacked(), np.arange(len(self.rows)), True)

    def take(self, rows: Ints) -> Arrays:
        return Arrays(self.array, self.rows[rows], self.owned)

    def values(self) -> list[Any]:
        array = self.array
        if array.ndim > 1:
            rows = map(array.__getitem__, self.rows.tolist())
            return [as_tensor(row if self.owned else np.array(row, order="C")) for row in rows]
        narrow = array.dtype.kind == "f" and array.itemsize < 8  # Python's floats would be batched as float64
        values: list[Any] = list(array[self.rows]) if narrow else array[self.rows].tolist()
        return values

    def _extended(self, rest: Sequence[Arrays]) -> Arrays | None:
        array = self.array
        if all(other.array is array for other in rest):
            return Arrays(array, joined(column.rows for column in (self, *rest)), self.owned)
        if array.ndim > 1 or any((other.array.ndim, other.array.dtype) != (1, array.dtype) for other in rest):
            return None
        numbers = _end_to_end([column.array[column.rows] for column in (self, *rest)])
        return Arrays(numbers, span(0, len(numbers)), True)

    def stacked(self) -> Array:
        """The rows as one contiguous array that nothing else will write to."""
        if self.owned and counts_up(self.rows):
            return self.array[: len(self.rows)]
        return np.ascontiguousarray(self.array[self.rows])


class Ragged(Column):
    """Row i is `items[starts[i]:ends[i]]`: a tensor of its own, where `items` is an array.

    Without `ends`, each row ends where the next starts, so `starts` has one entry more than there are rows.
    """

    __slots__ = ("ends", "items", "starts")

    def __init__(self, items: Array | Sequence[Any], starts: Ints, ends: Ints | None = None) -> None:
        self.items = items
        self.starts, self.ends = (starts[:-1], starts[1:]) if ends is None else (starts, ends)

    @staticmethod
    def of(arrays: Sequence[Array]) -> Ragged:
        """From one or more arrays that differ only in length."""
        return Ragged(_end_to_end(arrays), np.cumsum([0, *map(len, arrays)]))

    def __len__(self) -> int:
        return len(self.starts)

    def __reduce__(self) -> tuple[object, ...]:
        if int((self.ends - self.starts).sum()) >= len(self.items):
            return Ragged, (self.items, self.starts, self.ends)
        return Objects, (self.values(),)  # a few rows must not bring the whole table along

    def take(self, rows: Ints) -> Ragged:
        return Ragged(self.items, self.starts[rows], self.ends[rows])

    def slices(self) -> list[Any]:
        """The rows as views, which must not be written to."""
        items = self.items
        return [items[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def values(self) -> list[Any]:
        rows = self.slices()
        return [torch.from_numpy(row.copy()) for row in rows] if isinstance(self.items, np.ndarray) else rows

    def _extended(self, rest: Sequence[Ragged]) -> Ragged | None:
        columns = (self, *rest)
        if all(other.items is self.items for other in rest):
            return Ragged(self.items, joined(c.starts for c in columns), joined(c.ends for c in columns))
        forms = {(c.items.dtype, c.items.shape[1:]) if isinstance(c.items, np.ndarray) else None for c in columns}
        return Ragged.of([row for c in columns for row in c.slices()]) if len(forms) == 1 and all(forms) else None


class Tuples(Column):
    """Row i is a tuple of row i of each part, none of which is lazy. `names` are the fields that they were."""

    __slots__ = ("names", "parts")

    def __init__(self, parts: Sequence[Column], names: Sequence[FieldName] | None = None) -> None:
        self.parts = parts
        self.names = tuple(range(len(parts)) if names is None else names)

    def __len__(self) -> int:
        return len(self.parts[0])

    def take(self, rows: Ints) -> Tuples:
        return Tuples([part.take(rows) for part in self.parts], self.names)

    def values(self) -> list[Any]:
        return list(zip(*self.parts, strict=True))

    def _extended(self, rest: Sequence[Tuples]) -> Tuples | None:
        if any(len(other.parts) != len(self.parts) for other in rest):
            return None
        return Tuples([concat(parts) for parts in zip(self.parts, *(c.parts for c in rest), strict=True)], self.names)


def _end_to_end(arrays: Sequence[Array]) -> Array:
    """`np.concatenate`, which would let go of the GIL for each array."""
    data = bytearray().join([array.tobytes() for array in arrays])
    return np.frombuffer(data, arrays[0].dtype).reshape(sum(map(len, arrays)), *arrays[0].shape[1:])


def absent(count: int) -> Objects:
    return Objects([MISSING] * count)


def from_samples(samples: Sequence[object]) -> Columns:
    rows = [sample if isinstance(sample, dict | Mapping) else {WHOLE: sample} for sample in samples]
    fields = dict.fromkeys(field for row in rows for field in row)
    return {field: Objects([row.get(field, MISSING) for row in rows]) for field in fields}


def to_samples(columns: Columns, count: int) -> list[Any]:
    samples: list[dict[FieldName, object]] = [{} for _ in range(count)]
    for field, column in columns.items():
        for sample, value in zip(samples, column.values(), strict=True):
            if value is not MISSING:
                sample[field] = value
    return [sample.get(WHOLE, sample) for sample in samples] if WHOLE in columns else samples
