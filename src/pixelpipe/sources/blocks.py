"""Reads any source as a stream of blocks, chunks and samples."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.lazy import resolve_sample
from pixelpipe.order.keys import derive, fold
from pixelpipe.order.orders import Strided, shards_needed
from pixelpipe.order.passes import InPass
from pixelpipe.sources.base import Info, Share, Source, Stream, digest
from pixelpipe.sources.gather import Selected
from pixelpipe.sources.node import Node
from pixelpipe.sources.shard_order import source_order
from pixelpipe.types import Ints

CHUNK, SMALL_CHUNK, COSTLY_CHUNK = 128, 256, 16  # samples that go through the stages together
SMALL_BLOCK = 64  # samples in one block of remote shards, or of a part that takes turns; checkpoints count in these


class AlreadyRead(Source):
    """The result of reading `length` samples, as a source. Rows keep their keys, unless they are to be `rekeyed`."""

    def __init__(self, name: str, chunk: Chunk, length: int, rekeyed: bool = True) -> None:
        self._rekeyed = rekeyed
        self._name = name
        self._chunk = chunk
        self._length = length

    def __len__(self) -> int:
        return self._length

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        """`indices` must be consecutive."""
        first, held = int(indices[0]), self._chunk
        chunk = held.take(np.flatnonzero((held.slots >= first) & (held.slots <= indices[-1])))
        chunk.slots = chunk.slots - first
        if self._rekeyed:
            chunk.keys = keys[chunk.slots]
        chunk.failures = [f.moved(f.slot - first) for f in held.failures if first <= f.slot <= indices[-1]]
        return chunk

    def _info(self) -> Info:
        return Info(self._name)

    def fingerprint(self) -> str:
        return digest(self._chunk.keys)


def blocks_of(node: Node, share: Share) -> Generator[Callable[[], Node], None, None]:
    """`Stream.blocks`, for indexed sources too. Each block has the node's stages after it."""
    source = node.source
    blocks = source.blocks(share) if isinstance(source, Stream) else _in_blocks(source, share, node)
    with closing(blocks):
        for fetch in blocks:
            yield partial(_staged, node, fetch)


def _staged(node: Node, fetch: Callable[[], Source]) -> Node:
    return node.on(fetch())


def _in_blocks(source: Source, share: Share, node: Node) -> Generator[Callable[[], Source], None, None]:
    key = share.key if share.shuffle else None
    number = share.number if source.advances else None
    if (pooled := source.pooled_order()) is None:
        order = source_order(source, key, share.world, share.window, by_shard=share.by_shard)
        order = order if number is None else InPass(order, number, key)
    else:
        order = pooled.order(key, share.world, share.window, number or 0, len(source), number is not None)
        source = pooled.pool
    ours = Strided(len(order), order, share.rank, share.world)
    if source.info.shard_sizes is None:
        size = SMALL_BLOCK if share.mix else max(1, len(ours))
        for start in range(0, max(1, len(ours)), size):
            yield partial(Selected, source, Strided(min(start + size, len(ours)), ours, start) if share.mix else ours)
        return

    def fetch(start: int) -> Source:
        places = np.arange(start, min(start + SMALL_BLOCK, len(ours)))
        positions = share.rank + places * share.world
        opened.prefetch(np.array(shards_needed(order, positions), np.int64))
        chunk = opened.read(ours[places], fold(derive(share.draws, "held"), positions), Context(wanted=node.run.needed))
        return AlreadyRead(source.info.name, chunk, len(places))

    with source.open() as opened:
        for start in range(0, len(ours), SMALL_BLOCK):
            yield partial(fetch, start)


def block_keys(share: Share, block: int, indices: Ints) -> Ints:
    """The random keys of these samples of a block."""
    return fold(derive(share.draws, "samples", share.rank, block), indices)


def chunks(node: Node, share: Share) -> Generator[Chunk, None, None]:
    """The share, in chunks that start small, so that looking at the first sample costs only that."""
    size, most = 1, SMALL_CHUNK if node.info.small else COSTLY_CHUNK if _reads_image(node) else CHUNK
    with closing(blocks_of(node, share)) as blocks:
        for number, fetch in enumerate(blocks):
            block, start = fetch(), 0
            while start < len(block):
                indices = np.arange(start, min(start + size, len(block)))
                yield block.read(indices, block_keys(share, number, indices), Context(wanted=node.wanted))
                start, size = start + size, min(2 * size, most)


def _reads_image(node: Node) -> bool:
    return any(stage.reads_image for stage in node.stages) or any(map(_reads_image, node.source.nodes))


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


def iterate(node: Node, share: Share, resolved: bool) -> Generator[Any, None, None]:
    origin = node.source.info.name
    with closing(chunks(node, share)) as stream:
        for chunk in stream:
            yield from samples_of(chunk, origin, resolved)
