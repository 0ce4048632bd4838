"""Sources over the user's own objects."""

from __future__ import annotations

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import partial
from itertools import count, islice
from pathlib import PurePath
from types import MethodDescriptorType, WrapperDescriptorType
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, Dataset, Subset, TensorDataset

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.failures import Failure
from pixelpipe.deferred.deferrer import Deferrer
from pixelpipe.errors import call_user_code
from pixelpipe.fields import KEY, Schema
from pixelpipe.order.keys import derive
from pixelpipe.order.permutation import permuted
from pixelpipe.sources.base import Info, Share, Source, Stream, digest
from pixelpipe.types import Ints

_SHUFFLED_PER_WINDOW = 128  # items of an iterable that count as one shard
_READ_AHEAD = 16
_COMPARED = 8  # first items of an iterable, between ranks
PLAIN = (list, tuple, range, np.ndarray)  # reading these runs no code of the user's


def by_position(values: Any) -> Any:
    """The values in a form that is indexed by position. pandas looks up `series[i]` by label."""
    return values.to_numpy() if hasattr(values, "iloc") else values


def fetch(dataset: Any, index: int | list[int]) -> Any:
    """Calls a user's `dataset[index]`, or for a list its `__getitems__`."""
    return call_user_code(dataset.__getitems__ if isinstance(index, list) else dataset.__getitem__, index)


def fetches_batches(dataset: object) -> bool:
    """Whether it has a `__getitems__` that does more than call `__getitem__`, as a plain `Subset`'s does."""
    while type(dataset) is Subset and is_unpatched(dataset):
        dataset = dataset.dataset
    return callable(getattr(dataset, "__getitems__", None))


def is_unpatched(dataset: object) -> bool:
    """Whether the methods that give its samples are torch's or torchvision's own."""
    methods = filter(None, [getattr(type(dataset), "__getitem__", None), getattr(dataset, "__getitems__", None)])
    return all(is_defined_in(method, "torch.utils.data.", "torchvision.datasets.") for method in methods)


def is_defined_in(function: object, *packages: str) -> bool:
    """Whether a function is from one of these packages. Its globals tell, as `functools.wraps` copies `__module__`."""
    return str(getattr(function, "__globals__", {}).get("__name__")).startswith(packages)


def has_python_items(data: object) -> bool:
    """Whether indexing it runs Python code, unlike a list, an array or a table."""
    if isinstance(data, np.ndarray | Mapping) or hasattr(data, "iloc"):
        return False
    method = getattr(type(data), "__getitem__", None)
    return method is not None and not isinstance(method, MethodDescriptorType | WrapperDescriptorType)


def runs_user_code(data: Any) -> bool:
    """Whether reading it runs code that may not be safe on several threads."""
    if type(data) in (Subset, ConcatDataset, TensorDataset) and is_unpatched(data):
        parts = [data.dataset] if type(data) is Subset else getattr(data, "datasets", ())
        return any(map(runs_user_code, parts))
    return (isinstance(data, Dataset) or has_python_items(data)) and not type(data).__module__.startswith("pixelpipe.")


class Indexable(Source):
    """A sequence or a map-style dataset."""

    def __init__(self, data: Any, name: str) -> None:
        self.data = data
        self._name = name
        self._deferrer = Deferrer() if runs_user_code(data) else None

    def __len__(self) -> int:
        return len(self.data)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        chunk = Chunk({WHOLE: Objects(indices.tolist())}, keys)
        if self._deferrer is None:
            chunk.rebuild(self._item, chunk.columns[WHOLE])
        else:
            self._deferrer.run(chunk.rebuild, self._item, chunk.columns[WHOLE])
        return chunk

    def _item(self, index: int) -> object:
        return fetch(self.data, index)

    def _info(self) -> Info:
        return Info(self._name, Schema(opaque=True))

    def fingerprint(self) -> str:
        return digest(len(self), *(identities(self.data) if type(self.data) in PLAIN else ()))


def spread(length: int, most: int) -> Ints:
    """At most `most` indices, evenly spaced."""
    return np.arange(0, length, max(1, -(-length // most)))


def identities(items: Any) -> list[object]:
    """What names a thousand of the items: enough to tell other data, without reading any."""
    return [_identity(items[i]) for i in spread(len(items), 1024).tolist()]


def _identity(item: object) -> object:
    if isinstance(item, Mapping):
        return _identity(item[KEY] if KEY in item else tuple(item.values()))
    if isinstance(item, tuple | list):
        return [_identity(part) for part in item[:8]]
    if isinstance(item, str | PurePath):
        return str(item).rpartition("/")[2]  # so that files may move
    return int(item) if isinstance(item, int | np.integer) else None


def _contents(item: object) -> object:
    """Its key, or else its values, in a form that is the same in every process."""
    if isinstance(item, Mapping):
        return _contents(item[KEY] if KEY in item else [item[name] for name in sorted(item, key=str)])
    if isinstance(item, tuple | list):
        return list(map(_contents, item))
    if isinstance(item, torch.Tensor) and item.layout is torch.strided:
        item = item.detach().cpu().flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy()
    if isinstance(item, Image.Image):
        item = np.array(item.size)  # reading its pixels may fail, which is for a stage to report
    if isinstance(item, np.ndarray):
        return _contents(item.tolist() if item.dtype == object else item.tobytes())
    if isinstance(item, bytes):
        return hashlib.sha256(item).hexdigest()
    return float(item) if isinstance(item, float | np.floating) else _identity(item)


class _Block(Indexable):
    """Items that were read already, among which those of another pipe may be failures."""

    def _item(self, index: int) -> object:
        if isinstance(item := self.data[index], Failure):
            raise item.error
        return item


class Items(Stream):
    """Whatever `start` yields. Each reader goes through all of it, and keeps its own share."""

    @abstractmethod
    def start(self, key: int) -> Iterator[object]: ...

    def blocks(self, share: Share) -> Generator[Callable[[], Source], None, None]:
        size = share.window * _SHUFFLED_PER_WINDOW if share.shuffle else _READ_AHEAD if share.run_ahead else 1
        items = self.start(share.draws)
        try:
            ours = islice(items, share.rank, None, share.world)
            for number in count():
                if not (block := list(islice(ours, size))):
                    return
                if share.shuffle:
                    order = permuted(len(block), derive(share.key, "block", share.rank, number))
                    block = [block[i] for i in order.tolist()]
                yield partial(_Block, block, self.info.name)
        finally:
            if isinstance(items, Generator):
                items.close()


class Iterated(Items):
    """The user's iterable, or function that returns an iterator."""

    compare: Callable[[str], None] | None = None  # is given a digest of the first items of the next pass

    def __init__(self, data: Iterable[object] | Callable[[], Iterable[object]], name: str) -> None:
        self._data = data
        self._name = name

    def start(self, key: int) -> Iterator[object]:
        compare, self.compare, first = self.compare, None, list[object]()
        for item in self._data if isinstance(self._data, Iterable) else self._data():
            if compare is not None:
                first.append(_contents(item))
                if len(first) == _COMPARED:
                    compare(digest(first))
                    compare = None
            yield dict(item) if isinstance(item, Mapping) else item  # it may fill one dict again and again
        if compare is not None:
            compare(digest(first))

    def _info(self) -> Info:
        return Info(self._name, Schema(opaque=True), cause=f"{self._name}, which has no len() and indexing")

    def fingerprint(self) -> str:
        return digest(self._name)
