"""Indexed sources made of others: each is a map from an index to a node and an index in it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context
from pixelpipe.fields import Schema
from pixelpipe.order.orders import Lanes, Order
from pixelpipe.order.passes import split_offsets
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.node import Node
from pixelpipe.types import Ints

_LOCAL_SHARD = 4096  # samples of a local part that count as one shard beside remote ones


class Gather(Source):
    """A subset, a shuffle, a sum, a mixture or a mosaic. A subclass says only where each sample is."""

    def __init__(self, *parts: Source) -> None:
        self.nodes = [Node.of(part) for part in parts]

    @abstractmethod
    def locate(self, indices: Ints) -> tuple[Ints | None, Ints]:
        """The node that has each of these samples (None if there is only one), and its index there."""

    def _locate_in_pass(self, indices: Ints) -> tuple[Ints | None, Ints]:
        """`locate`, for indices that may say which pass they are for. A node that advances is told too."""
        if not self.advances:
            return self.locate(indices)
        offsets, indices = split_offsets(indices)
        owners, places = self.locate(indices)
        if owners is not None:
            offsets = offsets * np.array([node.advances for node in self.nodes])[owners]
        return owners, places + offsets

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        owners, places = self._locate_in_pass(indices)
        if owners is None:
            return self.nodes[0].read(places, keys, context)
        found = []
        for owner in sorted(set(owners.tolist())):
            rows = (owners == owner).nonzero()[0]
            found.append(self.nodes[owner].read(places[rows], keys[rows], context.within(rows)).renumber(rows))
        return Chunk.merge(found)

    @contextmanager
    def open(self) -> Iterator[Source]:
        with ExitStack() as stack:
            yield self.over([stack.enter_context(node.open()) for node in self.nodes])

    def prefetch(self, indices: Ints) -> None:
        owners, places = self._locate_in_pass(indices)
        for owner, node in enumerate(self.nodes):
            node.prefetch(places if owners is None else places[owners == owner])


def joined_info(name: str, nodes: Sequence[Node]) -> Info:
    """For a source whose samples come from any of these."""
    infos = [node.info for node in nodes]
    return Info(
        name,
        Schema.joined([info.schema for info in infos]),
        small=all(info.small for info in infos),
        remote=any(info.remote for info in infos),
    )


class Named(Gather):
    """The same samples, which errors and plans call by another name."""

    def __init__(self, inner: Source, name: str) -> None:
        super().__init__(inner)
        self._name = name

    def __len__(self) -> int:
        return len(self.nodes[0])

    def locate(self, indices: Ints) -> tuple[None, Ints]:
        return None, indices

    def _info(self) -> Info:
        return replace(self.nodes[0].info, name=self._name)

    def fingerprint(self) -> str:
        return self.nodes[0].fingerprint()


class Selected(Gather):
    """Some samples of a source, in a given order. `how` is the stage that chose them, such as `take(10)`."""

    def __init__(self, inner: Source, chosen: Order | range, how: str = "") -> None:
        super().__init__(inner)
        self.chosen = chosen
        self._how = how
        # A shuffle keeps whatever its source holds, but listed indices stand for particular samples.
        self.forwards_passes = not isinstance(chosen, np.ndarray) and len(chosen) == len(inner)
        self.is_prefix = isinstance(chosen, range) and chosen == range(len(chosen)) and chosen != range(len(inner))
        self.is_prefix |= how.startswith("take(")

    def __len__(self) -> int:
        return len(self.chosen)

    def locate(self, indices: Ints) -> tuple[None, Ints]:
        if isinstance(self.chosen, range):
            return None, self.chosen.start + indices * self.chosen.step
        return None, self.chosen[indices]

    def _info(self) -> Info:
        inner = self.nodes[0].info
        name = f"{inner.name}.{self._how}" if self._how else inner.name
        return replace(inner, name=name, shard_sizes=self._runs(inner.shard_sizes))

    def fingerprint(self) -> str:
        chosen = self.chosen if isinstance(self.chosen, np.ndarray) else self.locate(np.arange(min(len(self), 1024)))[1]
        return digest(self.nodes[0].fingerprint(), len(self), chosen)

    def _runs(self, sizes: Ints | None) -> Ints | None:
        """The length of each run of its samples that come from one shard."""
        if sizes is None or not len(self):
            return None
        if isinstance(self.chosen, Lanes):
            return self.chosen.sizes
        ends = np.cumsum(sizes)
        if isinstance(self.chosen, range) and self.chosen.step > 0:
            before = np.clip(-((self.chosen.start - ends) // self.chosen.step), 0, len(self))
            return np.diff(before, prepend=0)
        shards = np.searchsorted(ends, self.locate(np.arange(len(self)))[1], side="right")
        return np.diff(np.flatnonzero(np.diff(shards, prepend=-1)), append=len(self))


class Concatenated(Gather):
    """One source after another. A long sum is one list, and not a deep tree."""

    def __init__(self, *parts: Source) -> None:
        nodes = [Node.of(part) for part in parts]
        self.nodes = [inner for node in nodes for inner in node.parts(Concatenated)]
        self._edges: Ints = np.cumsum([0, *map(len, self.nodes)])
        self._joined = joined_info("", nodes)

    def __len__(self) -> int:
        return int(self._edges[-1])

    def locate(self, indices: Ints) -> tuple[Ints, Ints]:
        owners = self._edges.searchsorted(indices, side="right") - 1
        return owners, indices - self._edges[owners]

    def _info(self) -> Info:
        info = replace(self._joined, name=f"({' + '.join(node.info.name for node in self.nodes)})")
        if all(node.info.shard_sizes is None for node in self.nodes):
            return info
        return replace(info, shard_sizes=np.concatenate([shards_of(node) for node in self.nodes]))

    def fingerprint(self) -> str:
        return digest(*(node.fingerprint() for node in self.nodes))


def shards_of(source: Source) -> Ints:
    """The sizes of its shards. A local source is cut into some, so that it can stand beside remote ones."""
    sizes = source.info.shard_sizes
    return np.diff(np.arange(0, len(source), _LOCAL_SHARD), append=len(source)) if sizes is None else sizes
