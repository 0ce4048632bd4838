"""Several pipes in fixed proportions. Each is read in an order of its own, and so with its own window of shards."""

from __future__ import annotations

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from itertools import accumulate, count

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.failures import Failure
from pixelpipe.order.indices import span
from pixelpipe.order.interleaving import Interleaved, interleave
from pixelpipe.order.keys import derive
from pixelpipe.order.orders import Order, Passes
from pixelpipe.order.passes import InPass, pass_of, split_offsets
from pixelpipe.sources.base import Info, PooledOrder, Share, Source, Stream, digest
from pixelpipe.sources.blocks import AlreadyRead, chunks
from pixelpipe.sources.gather import Concatenated, Gather, Named, joined_info
from pixelpipe.sources.node import Node
from pixelpipe.sources.shard_order import source_order
from pixelpipe.types import Ints

_BLOCK = 64  # samples in one block of a mixed stream; checkpoints count in these
_PASSES_KEPT = 4  # orders
_RESOLUTION = 1 << 24  # of a stream's weights


def _name(nodes: Sequence[Node], shares: Sequence[float]) -> str:
    return f"mix({', '.join(f'{share:.3g} of {node.info.name}' for node, share in zip(nodes, shares, strict=True))})"


class Mixed(Gather):
    """Mixes indexed pipes. A pass ends when one of them has given every sample, and the next goes on from there.

    Its one node is the pool of all their samples. An index of its own is a position in the pass that it names.
    """

    def __init__(self, nodes: Sequence[Node], shares: Sequence[float]) -> None:
        self._name = _name(nodes, shares)
        self._sizes = [len(node) for node in nodes]
        self._nested = [node.samples("mix").pooled_order() for node in nodes]  # of parts that are mixtures themselves
        pools = [
            node if inner is None else node.on(Named(inner.pool, inner.pool.info.name))  # so that plans see into it
            for node, inner in zip(nodes, self._nested, strict=True)
        ]
        super().__init__(Concatenated(*pools))
        length = min(size / share for size, share in zip(self._sizes, shares, strict=True))
        self.counts = [min(size, max(1, round(length * s))) for size, s in zip(self._sizes, shares, strict=True)]
        self._firsts = [0, *accumulate(map(len, pools))]
        self._shard_sizes = [pool.info.shard_sizes for pool in pools]
        self._parts = nodes
        self._seed: int | None = None
        self._orders: dict[int, Order] = {}  # by their passes' offsets

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_orders": {}}

    @cached_property
    def advances(self) -> bool:
        return self.counts != self._sizes or any(part.advances for part in self._parts)

    def _pass(self, offset: int) -> Order:
        known = self._orders  # which another thread may replace
        if (order := known.get(offset)) is None:
            number, seed = pass_of(offset)
            order = self._order(seed, 1, 1, number, len(self), True)
            self._orders = dict([*known.items(), (offset, order)][-_PASSES_KEPT:])
        return order

    def shuffled(self, seed: int) -> Mixed:
        """With each part in one fixed order, which keeps the proportions."""
        other = copy(self)
        other._seed, other._name = seed, f"{self._name}.shuffle({seed})"
        vars(other).pop("info", None)
        return other

    def __len__(self) -> int:
        return sum(self.counts)

    def locate(self, indices: Ints) -> tuple[None, Ints]:
        return None, self._pass(0)[indices]

    def _locate_in_pass(self, indices: Ints) -> tuple[None, Ints]:
        offsets, places = split_offsets(indices)
        for offset in set(offsets.tolist()):
            rows = offsets == offset
            places[rows] = self._pass(offset)[places[rows]]
        return None, places

    def pooled_order(self) -> PooledOrder:
        return PooledOrder(self.nodes[0], self._order)

    def _order(self, seed: int | None, lanes: int, window: int, number: int, stop: int, advance: bool) -> Order:
        seed = self._seed if seed is None else seed
        parts = [
            Passes(size, partial(self._part, i, seed, lanes, window, advance)) for i, size in enumerate(self._sizes)
        ]
        shards = [
            None if sizes is None else (np.cumsum(sizes), 2 * window * lanes * int(sizes.max()))
            for sizes in self._shard_sizes
        ]
        return Interleaved(parts, self.counts, self._firsts, shards, number, lanes, stop)

    def _part(self, part: int, seed: int | None, lanes: int, window: int, advance: bool, number: int) -> Order:
        seed, size = None if seed is None else derive(seed, "mix", part), self._sizes[part]
        if (inner := self._nested[part]) is not None:
            return inner.order(seed, lanes, window, number, size, advance)
        key = None if seed is None else derive(seed, number, "order")
        order = source_order(self._parts[part], key, lanes, window)
        return InPass(order, number, seed) if advance and self._parts[part].advances else order

    def _info(self) -> Info:
        info = replace(self.nodes[0].info, name=self._name)
        if info.shard_sizes is None:
            return info
        return replace(info, shard_sizes=np.diff(np.arange(0, len(self), self._shard_size), append=len(self)))

    @property
    def _shard_size(self) -> int:
        """For what is built on the mixture: how many consecutive positions count as one shard."""
        return max(1, min(int(np.median(sizes)) for sizes in self._shard_sizes if sizes is not None))

    def prefetch(self, indices: Ints) -> None:
        """Fetches for the first and the last samples of each such shard, since the parts' shards may end within it."""
        if self.info.shard_sizes is None:
            return
        run = self._shard_size
        ends = np.concatenate([np.arange(min(run, _BLOCK)), np.arange(max(0, run - _BLOCK), run)])
        offsets, places = split_offsets(indices)
        offsets, starts = split_offsets(
            np.array(list(dict.fromkeys((offsets + places // run * run).tolist())), np.int64)
        )
        super().prefetch((offsets[:, None] + np.minimum(starts[:, None] + ends, len(self) - 1)).ravel())

    def fingerprint(self) -> str:
        return digest("mix", self.nodes[0].fingerprint(), self.counts, self._sizes, self._seed)


class MixedStreams(Stream):
    """Mixes pipes of which some are streams. Each is filtered before it is counted, so resuming reads all earlier
    blocks again. It ends with the first part to end, unless the reader is `endless`."""

    hands_on = True

    def __init__(self, nodes: Sequence[Node], shares: Sequence[float]) -> None:
        self.nodes = nodes
        self._shares = shares
        self._counts = [math.ceil(share * _RESOLUTION) for share in shares]

    @property
    def shuffles_whole(self) -> bool:
        return all(node.source.shuffles_whole for node in self.nodes)

    def blocks(self, share: Share) -> Generator[Callable[[], Source], None, None]:
        counts = [own * share.world for own in self._counts]
        with ExitStack() as stack:
            queues = [_RowQueue(stack.enter_context(closing(self._chunks(i, share)))) for i in range(len(self.nodes))]
            for first in count(0, _BLOCK):
                positions = (share.rank + span(first, first + _BLOCK) * share.world) % sum(counts)
                owners, _ = interleave(positions, counts, share.world)
                slots = [np.flatnonzero(owners == owner) for owner in range(len(queues))]
                ready = [queue.fill(len(own)) for queue, own in zip(queues, slots, strict=True)]
                size = min((int(own[n]) for own, n in zip(slots, ready, strict=True) if n < len(own)), default=_BLOCK)
                parts = [part for queue, own in zip(queues, slots, strict=True) for part in queue.take(own[own < size])]
                block = Chunk.merge([Chunk({}, span(0, 0)), *parts])
                block.failures = [failure.moved(0) for queue in queues for failure in queue.failed()]
                if size or block.failures:
                    yield partial(AlreadyRead, self.info.name, block, max(size, 1), False)
                if size < _BLOCK:
                    return

    def _chunks(self, part: int, share: Share) -> Generator[Chunk, None, None]:
        for lap in count():
            found = 0
            number = None if share.number is None else share.number + lap
            own = replace(share, key=derive(share.key, "mix", part, lap), number=number)
            with closing(chunks(self.nodes[part], own)) as stream:
                for chunk in stream:
                    found += len(chunk)
                    yield chunk
            if not found:
                name = self.nodes[part].info.name
                raise ValueError(f"rank {share.rank}'s share of {name} holds no samples, so it cannot be mixed in")
            if not share.endless:
                return

    def _info(self) -> Info:
        cause = next(node.info.cause for node in self.nodes if node.info.cause)
        return replace(joined_info(_name(self.nodes, self._shares), self.nodes), cause=cause)

    def fingerprint(self) -> str:
        filters = [node.filter_names for node in self.nodes]
        return digest("mix", self._counts, filters, *(node.fingerprint() for node in self.nodes))


class _RowQueue:
    """The rows of a stream of chunks, any number at a time."""

    def __init__(self, stream: Iterator[Chunk]) -> None:
        self._stream = stream
        self._waiting: list[Chunk] = []
        self._failures: list[Failure] = []

    def fill(self, rows: int) -> int:
        """How many of that many rows there are."""
        while (held := sum(map(len, self._waiting))) < rows and (chunk := next(self._stream, None)) is not None:
            self._failures += chunk.failures
            self._waiting += [chunk] if len(chunk) else []
        return min(held, rows)

    def take(self, slots: Ints) -> Iterator[Chunk]:
        while len(slots):
            chunk = self._waiting.pop(0)
            used = min(len(chunk), len(slots))
            if used < len(chunk):
                self._waiting.insert(0, chunk.take(span(used, len(chunk))))
            part = chunk.take(span(0, used))
            part.slots, slots = slots[:used], slots[used:]
            yield part

    def failed(self) -> list[Failure]:
        failures, self._failures = self._failures, []
        return failures
