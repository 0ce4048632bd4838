"""Sources over the user's own objects."""

from __future__ import annotations

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Set
from functools import partial
from itertools import count, islice
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from pixelpipe.chunks.chunk import Chunk, Failure
from pixelpipe.chunks.columns import WHOLE, ArrayColumn, Columns
from pixelpipe.order.keys import Ints, derive
from pixelpipe.order.permutation import Permutation
from pixelpipe.sources.base import Share, Source, Stream
from pixelpipe.sources.gather import digest

_SMALL_IMAGE = 3 * 64 * 64  # values
_SHUFFLED_PER_WINDOW = 128  # items of an iterable that count as one shard
_READ_AHEAD = 16
_PLAIN = (list, tuple, range, np.ndarray)  # reading these runs no code of the user's


def source_of(data: Any) -> Source | Stream:
    if isinstance(data, Source | Stream):
        return data
    name = f"Pipe({type(data).__name__})"
    if isinstance(data, str | bytes) or hasattr(data, "__fspath__"):
        raise TypeError(f"Pipe takes samples, not the name {data!r}: use pp.folder(path) or pp.urls(pattern)")
    if isinstance(data, Mapping) or (hasattr(data, "iloc") and hasattr(data, "columns")):
        return Table(dict(data.items()))
    if isinstance(data, Set):
        raise TypeError("a set's order differs from process to process, so ranks would overlap: pass sorted(it)")
    if isinstance(data, Iterator):
        raise TypeError(
            f"a {type(data).__name__} can be read only once, and a pipe must start over for each epoch: "
            "pass a list, or the function that makes it"
        )
    if (
        hasattr(data, "__getitem__")
        and hasattr(data, "__len__")
        and not isinstance(data, torch.utils.data.IterableDataset)
    ):
        return Indexable(_by_position(data), name)
    if isinstance(data, Iterable) or callable(data):
        return Items(partial(_start, data), name, digest(name))
    raise TypeError(f"Pipe takes a sequence, a dataset, a dict of columns or an iterable, not {type(data).__name__}")


def _start(data: Any, key: int) -> Iterator[Any]:
    for item in data if isinstance(data, Iterable) else data():
        yield dict(item) if isinstance(item, Mapping) else item  # it may fill one dict again and again


def _by_position(values: Any) -> Any:
    """pandas looks up `series[i]` by label."""
    return values.to_numpy() if hasattr(values, "iloc") else values


class Indexable(Source):
    """A sequence or a map-style dataset."""

    def __init__(self, data: Any, name: str) -> None:
        self._data = data
        self._name = name

    def __len__(self) -> int:
        return len(self._data)

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        chunk = Chunk({WHOLE: indices.tolist()}, keys)
        chunk.rebuild(self._item, chunk.columns[WHOLE])
        return chunk

    def _item(self, index: int) -> Any:
        return self._data[index]

    def describe(self) -> str:
        return self._name

    def fingerprint(self) -> str:
        return digest(len(self), *(_identities(self._data) if type(self._data) in _PLAIN else ()))


class Table(Source):
    """Equally long columns. Numeric arrays are never taken apart into samples unless a stage needs that."""

    def __init__(self, columns: Mapping[str, Any]) -> None:
        lengths = {field: len(column) if hasattr(column, "__len__") else None for field, column in columns.items()}
        if len(set(lengths.values())) != 1 or None in lengths.values():
            raise ValueError(f"a dict given to Pipe must hold columns of one length, but the lengths are {lengths}")
        self._length = len(next(iter(columns.values())))
        self._columns = {field: _as_array(column) for field, column in columns.items()}
        self._wanted = list(columns)

    def __len__(self) -> int:
        return self._length

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        rows = indices.tolist()
        columns: Columns = {} if "__key__" in self._columns else {"__key__": list(map(str, rows))}
        chunk, lazy = Chunk(columns, keys), []
        for field in self._wanted:
            column = self._columns[field]
            if _is_numeric(column):
                columns[field] = ArrayColumn(column, indices)
            elif hasattr(column, "__getitems__"):  # torch's name for reading many at once
                columns[field] = column.__getitems__(rows)
            elif type(column) in _PLAIN:
                columns[field] = [column[row] for row in rows]
            else:
                columns[field] = rows
                lazy.append(field)
        for field in lazy:  # the user's code, which may fail for one row
            values = chunk.each(self._columns[field].__getitem__, chunk.columns[field])
            chunk.columns[field] = values
        return chunk

    def only(self, fields: Collection[str]) -> Source:
        table = Table(self._columns)
        table._wanted = [field for field in self._wanted if field in fields]
        return table

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_columns": {field: _by_reference(column) for field, column in self._columns.items()}}

    def describe(self) -> str:
        return f"Pipe(columns {', '.join(self._columns)})"

    def fingerprint(self) -> str:
        if "__key__" in self._columns:
            return digest(self._length, *_identities(self._columns["__key__"]))
        parts: list[object] = [self._length]
        for _, column in sorted(self._columns.items()):
            if _is_numeric(column):
                parts.append(np.ascontiguousarray(column if column.ndim == 1 else column[_spread(self._length, 16)]))
            elif type(column) in _PLAIN:
                parts += _identities(column)
        return digest(*parts)

    @property
    def fields(self) -> frozenset[str]:
        return frozenset({"__key__", *self._columns})

    @property
    def small(self) -> bool:
        image = self._columns.get("image")
        return isinstance(image, np.ndarray) and _is_numeric(image) and image[:1].size <= _SMALL_IMAGE


def _as_array(column: Any) -> Any:
    column = _by_position(column)
    if isinstance(column, torch.Tensor) and column.is_cpu and column.dtype != torch.bfloat16:
        return column.detach().numpy()
    if _is_numeric(column):
        return np.asarray(column, column.dtype.newbyteorder("="))
    return column


class _Mapped:
    """Pickles a view of a memory map as its place in the file, and unpickles as that view."""

    def __init__(self, view: NDArray[Any], whole: np.memmap[Any, Any]) -> None:
        offset = whole.offset + view.ctypes.data - whole.ctypes.data
        self._place = (whole.filename, offset, view.shape, view.dtype, view.strides)

    def __reduce__(self) -> tuple[Any, ...]:
        return _map_again, self._place


def _map_again(path: str, offset: int, shape: tuple[int, ...], dtype: Any, strides: tuple[int, ...]) -> NDArray[Any]:
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r"), offset, strides)


def _by_reference(column: Any) -> Any:
    whole = column
    while isinstance(whole, np.ndarray) and isinstance(whole.base, np.ndarray):
        whole = whole.base
    return _Mapped(column, whole) if isinstance(whole, np.memmap) and whole.mode == "r" and whole.filename else column


def _is_numeric(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "biuf"


def _spread(length: int, most: int) -> Ints:
    return np.arange(0, length, max(1, -(-length // most)))


def _identities(items: Any) -> list[object]:
    """What names a thousand of the items: enough to tell other data, without reading any."""
    return [_identity(items[i]) for i in _spread(len(items), 1024).tolist()]


def _identity(item: Any) -> object:
    if isinstance(item, Mapping):
        return _identity(item["__key__"] if "__key__" in item else tuple(item.values()))
    if isinstance(item, tuple | list):
        return [_identity(part) for part in item[:8]]
    if isinstance(item, str | PurePath):
        return str(item).rpartition("/")[2]  # so that files may move
    return int(item) if isinstance(item, int | np.integer) else None


class _Block(Indexable):
    """Items that were read already, among which those of another pipe may be failures."""

    def _item(self, index: int) -> Any:
        if isinstance(item := self._data[index], Failure):
            raise item.error
        return item


class Items(Stream):
    """Whatever `start(key)` yields. Each reader goes through all of it, and keeps its own share."""

    def __init__(self, start: Callable[[int], Iterator[Any]], name: str, fingerprint: str, cause: str = "") -> None:
        self._start = start
        self._name = name
        self._fingerprint = fingerprint
        self._cause = cause or f"{name}, which has no len() and indexing"

    def blocks(self, share: Share) -> Generator[Callable[[], Source], None, None]:
        size = share.window * _SHUFFLED_PER_WINDOW if share.shuffle else _READ_AHEAD if share.run_ahead else 1
        items = self._start(share.key)
        try:
            ours = islice(items, share.rank, None, share.world)
            for number in count():
                if not (block := list(islice(ours, size))):
                    return
                if share.shuffle:
                    order = Permutation(len(block), derive(share.key, "block", share.rank, number))
                    block = [block[i] for i in order[np.arange(len(block))].tolist()]
                yield partial(_Block, block, self._name)
        finally:
            if isinstance(items, Generator):
                items.close()

    def describe(self) -> str:
        return self._name

    def fingerprint(self) -> str:
        return self._fingerprint

    @property
    def cause(self) -> str:
        return self._cause
