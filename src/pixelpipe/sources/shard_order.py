"""Subsets of remote shards that leave a shard and come back to it, which could mean fetching it each time."""

from __future__ import annotations

import numpy as np

from pixelpipe.order.keys import Ints
from pixelpipe.order.orders import Floats, Order, make_order
from pixelpipe.sources.base import Source
from pixelpipe.sources.gather import Concatenated, Named, Selected, shards_of
from pixelpipe.sources.node import Node


def order_by_shard(source: Source, key: int | None, lanes: int, window: int, bounds: Floats | None = None) -> Order:
    """`make_order`, in which all of a source's samples from one shard count as one, wherever they are."""
    sizes, rows = source.info.shard_sizes, None
    if sizes is not None and key is not None and revisits(source):
        shards = np.unique(_shards_of_runs(source), return_inverse=True)[1].repeat(sizes[sizes > 0])
        sizes, rows = np.bincount(shards), np.argsort(shards, kind="stable")
    return make_order(len(source), key, sizes=sizes, lanes=lanes, window=window, bounds=bounds, rows=rows)


def revisits(source: Source) -> int:
    """How many times reading it in order comes back to a shard."""
    if source.info.shard_sizes is None:
        return 0
    shards = _shards_of_runs(source)
    return len(shards) - len(np.unique(shards))


def _shards_of_runs(source: Source) -> Ints:
    sizes = shards_of(Node.of(source))
    return _shards_at(source, (np.cumsum(sizes) - sizes)[sizes > 0])


def _shards_at(source: Source, indices: Ints) -> Ints:
    """A number for each of these samples' shards."""
    if isinstance(source, Node) and isinstance(source.source, Source):
        return _shards_at(source.source, indices)
    if not isinstance(source, Selected | Named | Concatenated) or source.info.shard_sizes is None:
        return np.cumsum(shards_of(Node.of(source))).searchsorted(indices, side="right")
    owners, places = source.locate(indices)
    if owners is None:
        return _shards_at(source.nodes[0], places)
    shards, first = np.empty_like(indices), 0
    for owner, node in enumerate(source.nodes):
        own = shards[owners == owner] = first + _shards_at(node, places[owners == owner])
        first = int(own.max(initial=first)) + 1
    return shards
