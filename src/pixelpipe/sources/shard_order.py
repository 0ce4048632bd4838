"""Orders for subsets of remote shards. One that leaves a shard and comes back to it could fetch it each time."""

from __future__ import annotations

import numpy as np

from pixelpipe.order.orders import Order, make_order
from pixelpipe.sources.base import Source, Stream
from pixelpipe.sources.gather import Concatenated, Named, Selected, shards_of
from pixelpipe.sources.node import Node
from pixelpipe.types import Floats, Ints


def source_order(
    source: Source, key: int | None, lanes: int, window: int, bounds: Floats | None = None, by_shard: bool = True
) -> Order:
    """`make_order` for a source. With `by_shard`, all its samples from one shard count as one, wherever they are."""
    sizes, rows = source.info.shard_sizes, None
    if by_shard and sizes is not None and key is not None and _returns(source):
        of_sample = np.unique(_shards_of_runs(source), return_inverse=True)[1].repeat(sizes[sizes > 0])
        sizes, rows = np.bincount(of_sample), np.argsort(of_sample, kind="stable")
    return make_order(len(source), key, sizes=sizes, lanes=lanes, window=window, bounds=bounds, rows=rows)


def is_scattered(source: Source | Stream) -> bool:
    """Whether reading it in order would come back to shards more often than it would start new ones."""
    if not isinstance(source, Source) or source.info.shard_sizes is None:
        return False
    return 2 * _returns(source) > len(source.info.shard_sizes)


def _returns(source: Source) -> int:
    """How often reading it in order comes back to a shard that it has left."""
    shards = _shards_of_runs(source)
    return len(shards) - int(np.count_nonzero(np.bincount(shards)))


def _shards_of_runs(source: Source) -> Ints:
    """The shard of each run of samples that `shard_sizes` counts."""
    sizes = shards_of(source)
    return _shards_at(source, (np.cumsum(sizes) - sizes)[sizes > 0])


def _shards_at(source: Source, indices: Ints) -> Ints:
    """A number for each of these samples' shards."""
    if isinstance(source, Node) and isinstance(source.source, Source):
        return _shards_at(source.source, indices)
    if not isinstance(source, Selected | Named | Concatenated) or source.info.shard_sizes is None:
        return np.cumsum(shards_of(source)).searchsorted(indices, side="right")
    owners, places = source.locate(indices)
    if owners is None:
        return _shards_at(source.nodes[0], places)
    shards, first = np.empty_like(indices), 0
    for owner, node in enumerate(source.nodes):
        own = shards[owners == owner] = first + _shards_at(node, places[owners == owner])
        first = int(own.max(initial=first)) + 1
    return shards
