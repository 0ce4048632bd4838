"""Indexed sources made of others."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from typing import Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.order.keys import Ints
from pixelpipe.order.orders import Lanes, Order
from pixelpipe.sources.base import Source


def digest(*parts: object) -> str:
    """A short fingerprint of strings, numbers, bytes and contiguous arrays."""
    hashed = hashlib.blake2b(digest_size=8)
    for part in parts:
        data: Any = part if isinstance(part, bytes | np.ndarray) else str(part).encode(errors="surrogatepass")
        hashed.update(hashlib.sha256(data).digest())
    return hashed.hexdigest()


class Wrapped(Source):
    """Another source as it is. Subclasses change what they need to."""

    def __init__(self, inner: Source) -> None:
        self.inner = inner

    def __len__(self) -> int:
        return len(self.inner)

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        return self.inner.read(self.locate(indices), keys)

    def locate(self, indices: Ints) -> Ints:
        """Where these samples are in the inner source."""
        return indices

    def describe(self) -> str:
        return self.inner.describe()

    def fingerprint(self) -> str:
        return self.inner.fingerprint()

    @property
    def categories(self) -> Sequence[str] | None:
        return self.inner.categories

    @property
    def fields(self) -> frozenset[str] | None:
        return self.inner.fields

    @property
    def shard_sizes(self) -> Ints | None:
        return self.inner.shard_sizes

    @property
    def small(self) -> bool:
        return self.inner.small

    @contextmanager
    def open(self) -> Iterator[Source]:
        with self.inner.open() as inner:
            opened = copy(self)
            opened.inner = inner
            yield opened

    def prefetch(self, indices: Ints) -> None:
        self.inner.prefetch(self.locate(indices))


class Selected(Wrapped):
    """Some samples of a source, in a given order. `how` is the stage that chose them, such as `take(10)`."""

    def __init__(self, inner: Source, chosen: Order | range, how: str = "") -> None:
        super().__init__(inner)
        self.chosen = chosen
        self.how = how

    def __len__(self) -> int:
        return len(self.chosen)

    def locate(self, indices: Ints) -> Ints:
        if isinstance(self.chosen, range):
            return self.chosen.start + indices * self.chosen.step
        return self.chosen[indices]

    def only(self, fields: Collection[str]) -> Source:
        return Selected(self.inner.only(fields), self.chosen, self.how)

    def describe(self) -> str:
        return f"{self.inner.describe()}.{self.how}" if self.how else self.inner.describe()

    def fingerprint(self) -> str:
        chosen = self.chosen if isinstance(self.chosen, np.ndarray) else self.locate(np.arange(min(len(self), 1024)))
        return digest(self.inner.fingerprint(), len(self), chosen)

    @property
    def shard_sizes(self) -> Ints | None:
        return self._runs

    @cached_property
    def _runs(self) -> Ints | None:
        sizes = self.inner.shard_sizes
        if sizes is None or not len(self):
            return None
        if isinstance(self.chosen, Lanes):
            return self.chosen.sizes
        ends = np.cumsum(sizes)
        if isinstance(self.chosen, range) and self.chosen.step > 0:
            before = np.clip(-((self.chosen.start - ends) // self.chosen.step), 0, len(self))
            return np.diff(before, prepend=0)
        shards = np.searchsorted(ends, self.locate(np.arange(len(self))), side="right")
        return np.diff(np.flatnonzero(np.diff(shards, prepend=-1)), append=len(self))
