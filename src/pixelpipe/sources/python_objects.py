"""Sources over the user's own objects."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from functools import partial
from itertools import count, islice
from pathlib import PurePath
from typing import Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.failures import Failure
from pixelpipe.errors import call_user_code
from pixelpipe.fields import KEY, Schema
from pixelpipe.order.keys import derive
from pixelpipe.order.permutation import permuted
from pixelpipe.sources.base import Info, Share, Source, Stream, digest
from pixelpipe.types import Ints

_SHUFFLED_PER_WINDOW = 128  # items of an iterable that count as one shard
_READ_AHEAD = 16
PLAIN = (list, tuple, range, np.ndarray)  # reading these runs no code of the user's


def by_position(values: Any) -> Any:
    """The values in a form that is indexed by position. pandas looks up `series[i]` by label."""
    return values.to_numpy() if hasattr(values, "iloc") else values


class Indexable(Source):
    """A sequence or a map-style dataset."""

    def __init__(self, data: Any, name: str) -> None:
        self.data = data
        self._name = name

    def __len__(self) -> int:
        return len(self.data)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        chunk = Chunk({WHOLE: Objects(indices.tolist())}, keys)
        chunk.rebuild(self._item, chunk.columns[WHOLE])
        return chunk

    def _item(self, index: int) -> object:
        return call_user_code(self.data.__getitem__, index)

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

    def __init__(self, data: Iterable[object] | Callable[[], Iterable[object]], name: str) -> None:
        self._data = data
        self._name = name

    def start(self, key: int) -> Iterator[object]:
        for item in self._data if isinstance(self._data, Iterable) else self._data():
            yield dict(item) if isinstance(item, Mapping) else item  # it may fill one dict again and again

    def _info(self) -> Info:
        return Info(self._name, Schema(opaque=True), cause=f"{self._name}, which has no len() and indexing")

    def fingerprint(self) -> str:
        return digest(self._name)
