"""Reading any source as a stream of blocks, and iterating a pipe without a Loader."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
from torch.utils.data._utils import worker as torch_worker

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.values import resolve_sample
from pixelpipe.order.keys import Ints, derive, fold
from pixelpipe.order.orders import Lanes, Strided, make_order
from pixelpipe.sources.base import Share, Source, Stream
from pixelpipe.sources.gather import Selected, digest
from pixelpipe.stages.base import Stage, run_stages

CHUNK, SMALL_CHUNK, COSTLY_CHUNK = 128, 256, 16  # samples that go through the stages together
_SHARD_BLOCK = 64  # samples of remote shards in one block of a stream; checkpoints count in these


class Held(Source):
    """The result of reading `length` samples, as a source. Rows keep their keys, unless they are to be `rekeyed`."""

    def __init__(self, name: str, chunk: Chunk, length: int, rekeyed: bool = True) -> None:
        self._rekeyed = rekeyed
        self._name = name
        self._chunk = chunk
        self._length = length

    def __len__(self) -> int:
        return self._length

    def read(self, indices: Ints, keys: Ints) -> Chunk:
        """`indices` must be consecutive."""
        first, held = int(indices[0]), self._chunk
        chunk = held.take(np.flatnonzero((held.slots >= first) & (held.slots <= indices[-1])))
        chunk.slots = chunk.slots - first
        if self._rekeyed:
            chunk.keys = keys[chunk.slots]
        chunk.failures = [f.moved(f.slot - first) for f in held.failures if first <= f.slot <= indices[-1]]
        return chunk

    def describe(self) -> str:
        return self._name

    def fingerprint(self) -> str:
        return digest(self._chunk.keys)


def blocks_of(source: Source | Stream, share: Share) -> Generator[Callable[[], Source], None, None]:
    """`Stream.blocks`, for indexed sources too."""
    if isinstance(source, Stream):
        yield from source.blocks(share)
        return
    key = share.key if share.shuffle else None
    order = make_order(len(source), key, sizes=source.shard_sizes, lanes=share.world, window=share.window)
    ours = Strided(len(source), order, share.rank, share.world)
    if not isinstance(order, Lanes):
        yield partial(Selected, source, ours)
        return

    def fetch(start: int) -> Source:
        places = np.arange(start, min(start + _SHARD_BLOCK, len(ours)))
        positions = share.rank + places * share.world
        opened.prefetch(np.array(order.needed(positions)))
        return Held(
            source.describe(), opened.read(ours[places], fold(derive(share.key, "held"), positions)), len(places)
        )

    with source.open() as opened:
        for start in range(0, len(ours), _SHARD_BLOCK):
            yield partial(fetch, start)


def block_keys(share: Share, block: int, indices: Ints) -> Ints:
    return fold(derive(share.key, "samples", share.rank, block), indices)


def chunks(source: Source | Stream, stages: Sequence[Stage], share: Share) -> Generator[Chunk, None, None]:
    """The share, in chunks that start small, so that looking at the first sample costs only that."""
    size, most = 1, COSTLY_CHUNK if any(stage.reads_image for stage in stages) else CHUNK
    with closing(blocks_of(source, share)) as blocks:
        for number, fetch in enumerate(blocks):
            block, start = fetch(), 0
            while start < len(block):
                indices = np.arange(start, min(start + size, len(block)))
                yield run_stages(block.read(indices, block_keys(share, number, indices)), stages)
                start, size = start + size, min(2 * size, SMALL_CHUNK if block.small else most)


def samples_of(chunk: Chunk, origin: str, resolved: bool = True) -> Iterator[Any]:
    """The chunk's samples, as far as its first failure, which is raised."""
    failure = min(chunk.failures, key=lambda failure: failure.slot, default=None)
    for row, (slot, sample) in enumerate(zip(chunk.slots.tolist(), chunk.samples(), strict=True)):
        if failure is not None and slot > failure.slot:
            break
        try:
            ready = resolve_sample(sample) if resolved else sample
        except Exception as error:
            raise chunk.failure(row, error).explained(origin)  # noqa: B904 (it is the same error)
        yield ready
    if failure is not None:
        raise failure.explained(origin)


def iterate(
    source: Source | Stream, stages: Sequence[Stage], share: Share, resolved: bool
) -> Generator[Any, None, None]:
    origin = source.describe()
    with closing(chunks(source, stages, share)) as stream:
        for chunk in stream:
            yield from samples_of(chunk, origin, resolved)


def in_worker(samples: Generator[Any, None, None]) -> Iterator[Any]:
    """The same samples, each made `alone`."""
    with closing(samples):
        while True:
            with alone():
                sample = next(samples, samples)
            if sample is samples:
                return
            yield sample


@contextmanager
def alone() -> Iterator[None]:
    """Hides a stock DataLoader's worker from what is read inside, which would otherwise be split a second time."""
    worker, torch_worker._worker_info = torch_worker._worker_info, None
    try:
        yield
    finally:
        torch_worker._worker_info = worker
