"""Sources made of whole pipes, stages included: concatenations, groups, and cut or shuffled streams."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE
from pixelpipe.order.keys import Ints, derive, fold
from pixelpipe.pipes.iteration import blocks_of, chunks, iterate, samples_of
from pixelpipe.sources.base import Share, Source, Stream
from pixelpipe.sources.gather import Wrapped, digest
from pixelpipe.stages.base import Stage, run_stages

_LOCAL_SHARD = 4096  # samples of a local part that count as one shard beside remote ones


class Staged(Wrapped):
    """A source with stages, as a source."""

    def __init__(self, inner: Source, stages: Sequence[Stage]) -> None:
        super().__init__(inner)
        self.stages = stages

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        return run_stages(self.inner.read(indices, keys), self.stages)

    def describe(self) -> str:
        return Part(self.inner, self.stages).describe()


class Concatenated(Source):
    def __init__(self, parts: Sequence[Staged]) -> None:
        self.parts: Sequence[Source] = [
            inner
            for part in parts
            for inner in (part.inner.parts if isinstance(part.inner, Concatenated) and not part.stages else [part])
        ]
        self._edges = np.cumsum([0, *map(len, self.parts)])

    def __len__(self) -> int:
        return int(self._edges[-1])

    def _owners(self, indices: Ints) -> Ints:
        return np.searchsorted(self._edges, indices, side="right") - 1

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        owners, found = self._owners(indices), []
        for owner in set(owners.tolist()):
            rows = np.flatnonzero(owners == owner)
            found.append(self.parts[owner].read(indices[rows] - self._edges[owner], keys[rows]).renumber(rows))
        return Chunk.merge(found)

    def describe(self) -> str:
        return f"({' + '.join(part.describe() for part in self.parts)})"

    def fingerprint(self) -> str:
        return digest(*(part.fingerprint() for part in self.parts))

    @property
    def shard_sizes(self) -> Ints | None:
        return self._sizes

    @cached_property
    def _sizes(self) -> Ints | None:
        if all(part.shard_sizes is None for part in self.parts):
            return None
        local = [np.diff(np.arange(0, len(part), _LOCAL_SHARD), append=len(part)) for part in self.parts]
        sizes = [part.shard_sizes for part in self.parts]
        return np.concatenate([cut if known is None else known for known, cut in zip(sizes, local, strict=True)])

    @property
    def small(self) -> bool:
        return all(part.small for part in self.parts)

    @contextmanager
    def open(self) -> Iterator[Source]:
        with ExitStack() as stack:
            opened = copy(self)
            opened.parts = [stack.enter_context(part.open()) for part in self.parts]
            yield opened

    def prefetch(self, indices: Ints) -> None:
        owners = self._owners(indices)
        for owner, part in enumerate(self.parts):
            part.prefetch(indices[owners == owner] - self._edges[owner])


class Grouped(Source):
    """Lists of `size` consecutive samples."""

    def __init__(self, inner: Source, size: int) -> None:
        self._inner = inner
        self._size = size

    def __len__(self) -> int:
        return -(-len(self._inner) // self._size)

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        chunk = Chunk({WHOLE: indices.tolist()}, keys)
        chunk.rebuild(self._group, indices.tolist(), keys.tolist())
        return chunk

    def _group(self, index: int, key: int) -> list[Any]:
        indices = np.arange(index * self._size, min((index + 1) * self._size, len(self._inner)))
        return list(samples_of(self._inner.read(indices, fold(key, -1 - indices)), self._inner.describe()))

    def describe(self) -> str:
        return f"{self._inner.describe()}.batch({self._size})"

    def fingerprint(self) -> str:
        return digest(self._inner.fingerprint(), "batch", self._size)


@dataclass(frozen=True)
class Part:
    """A pipe of either kind, inside a stream."""

    source: Source | Stream
    stages: Sequence[Stage] = ()

    def describe(self) -> str:
        return self.source.describe() + "".join(stage.text for stage in self.stages)

    def prefix(self, count: int, key: int) -> Iterator[Any]:
        """The first samples, unresolved. A failure stands in for its sample, so that the Loader's policy applies."""
        with closing(chunks(self.source, self.stages, Share(key=key))) as stream:
            yield from islice(chain.from_iterable(map(_outcomes, stream)), count)

    def groups(self, size: int, key: int) -> Iterator[list[Any]]:
        with closing(iterate(self.source, self.stages, Share(key=key), resolved=True)) as samples:
            while group := list(islice(samples, size)):
                yield group

    def staged(self, fetch: Callable[[], Source]) -> Source:
        return Staged(fetch(), self.stages) if self.stages else fetch()


def _outcomes(chunk: Chunk) -> list[Any]:
    placed = [*zip(chunk.slots.tolist(), chunk.samples(), strict=True), *((f.slot, f) for f in chunk.failures)]
    return [outcome for _, outcome in sorted(placed, key=lambda pair: pair[0])]


class Chained(Stream):
    """One part after another. With a `seed`, their blocks are shuffled even when the reader does not ask for that."""

    def __init__(self, parts: Sequence[Part], cause: str, seed: int | None = None) -> None:
        self._parts = parts
        self._cause = cause
        self._seed = seed

    def blocks(self, share: Share) -> Generator[Callable[[], Source], None, None]:
        if self._seed is not None and not share.shuffle:
            share = replace(share, shuffle=True, key=derive(self._seed, "shuffle"))
        for part in self._parts:
            with closing(blocks_of(part.source, share)) as blocks:
                for fetch in blocks:
                    yield partial(part.staged, fetch)

    def describe(self) -> str:
        parts = " + ".join(part.describe() for part in self._parts)
        return f"({parts})" if self._seed is None else f"{parts}.shuffle({self._seed})"

    def fingerprint(self) -> str:
        return digest(self._seed, *(part.source.fingerprint() for part in self._parts))

    @property
    def cause(self) -> str:
        return self._cause
