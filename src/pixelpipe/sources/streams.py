"""Streams made of other pipes: one after another, shuffled, cut short, or in groups."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import chain, islice

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.order.keys import derive, fold, unit
from pixelpipe.order.permutation import permuted
from pixelpipe.sources.base import Info, Share, Source, Stream, digest
from pixelpipe.sources.blocks import SMALL_BLOCK, blocks_of, chunks, iterate
from pixelpipe.sources.gather import joined_info
from pixelpipe.sources.node import Node
from pixelpipe.sources.python_objects import Items

_OPEN_PARTS = 4  # checkpoints depend on it


class Chained(Stream):
    """One node after another, unless the reader asks to `mix` them."""

    hands_on = True

    def __init__(self, *parts: Node) -> None:
        cause = next(filter(None, (part.info.cause for part in parts)), None)
        self._joined = replace(joined_info("", parts), cause=cause)
        # A long sum is one list, and not a deep tree. `_tree` keeps its shape, on which checkpoints depend.
        self.nodes = [inner for part in parts for inner in part.parts(Chained)]
        trees = (n.source._tree if isinstance(n.source, Chained) and not n.stages else "n" for n in parts)
        self._tree: str = "".join(trees) + "+" * (len(parts) - 1)  # in postfix

    def blocks(self, share: Share) -> Generator[Callable[[], Source], None, None]:
        if share.mix:
            yield from _take_turns(self.nodes, share)
            return
        for node in self.nodes:
            yield from blocks_of(node, share)

    def _info(self) -> Info:
        return replace(self._joined, name=f"({' + '.join(node.info.name for node in self.nodes)})")

    def fingerprint(self) -> str:
        nodes, stack = iter(self.nodes), list[str]()
        for step in self._tree:
            stack.append(next(nodes).fingerprint() if step == "n" else digest(None, stack.pop(-2), stack.pop()))
        return stack[0]


def _take_turns(nodes: Sequence[Node], share: Share) -> Generator[Callable[[], Source], None, None]:
    """The nodes' blocks, each node's at a rate that fits its size where that is known, so that all end together.

    A node that downloads or reads ahead is costly to keep open, so only a few of those take turns at a time.
    """
    sizes = [
        -(-len(node.source) // (SMALL_BLOCK * share.world)) if isinstance(node.source, Source) else None
        for node in nodes
    ]
    rates = [max(1, max(filter(None, sizes), default=1) if size is None else size) for size in sizes]
    order = permuted(len(nodes), derive(share.key, "parts")).tolist()
    costly = [part for part in order if sizes[part] is None or nodes[part].info.remote]
    waiting = costly[_OPEN_PARTS:][::-1]
    turns: list[tuple[float, int, Iterator[Callable[[], Source]]]] = []  # a heap, by the time of each part's next turn
    with ExitStack() as stack:

        def open_part(part: int, now: float) -> None:
            blocks = blocks_of(nodes[part], replace(share, key=derive(share.key, "part", part)))
            first = now + float(unit(fold(derive(share.key, "turns", share.rank), part))[0]) / rates[part]
            heapq.heappush(turns, (first, part, stack.enter_context(closing(blocks))))

        for part in set(order) - set(waiting):
            open_part(part, 0.0)
        while turns:
            now, part, blocks = heapq.heappop(turns)
            if (fetch := next(blocks, None)) is not None:
                heapq.heappush(turns, (now + 1 / rates[part], part, blocks))
                yield fetch
            elif waiting and part in costly:
                open_part(waiting.pop(), now)


class Shuffled(Stream):
    """A stream whose blocks are shuffled, even when the reader does not ask for that."""

    hands_on = True

    def __init__(self, stream: Stream, seed: int) -> None:
        self.nodes = [Node(stream)]
        self._seed = seed

    @property
    def shuffles_whole(self) -> bool:
        return self.nodes[0].source.shuffles_whole

    def blocks(self, share: Share) -> Generator[Callable[[], Source], None, None]:
        if not share.shuffle:
            share = replace(share, shuffle=True, key=derive(self._seed, "shuffle"), salt=share.draws)
        yield from blocks_of(self.nodes[0], share)

    def _info(self) -> Info:
        info = self.nodes[0].info
        return replace(info, name=f"{info.name}.shuffle({self._seed})")

    def fingerprint(self) -> str:
        return digest(self._seed, self.nodes[0].fingerprint())


class _Derived(Items):
    """What `.take(n)` or `.batch(n)` makes of a stream."""

    verb: str
    forwards_passes = False

    def __init__(self, node: Node, n: int) -> None:
        self.nodes = [node]
        self.n = n

    def _info(self) -> Info:
        info = self.nodes[0].info
        schema = info.schema if self.passes_fields else info.schema.rebuilt()
        return replace(info, name=f"{info.name}.{self.verb}({self.n})", schema=schema, shard_sizes=None)

    def fingerprint(self) -> str:
        return digest(self.nodes[0].fingerprint(), self.verb, self.n)


class Prefix(_Derived):
    """The first `n` samples, unresolved. A failure stands in for its sample, so that the Loader's policy applies."""

    verb = "take"

    def start(self, key: int) -> Iterator[object]:
        with closing(chunks(self.nodes[0], Share(key=key))) as stream:
            yield from islice(chain.from_iterable(map(_outcomes, stream)), self.n)


class Groups(_Derived):
    """Lists of `n` consecutive samples."""

    verb, passes_fields = "batch", False

    def start(self, key: int) -> Iterator[list[object]]:
        with closing(iterate(self.nodes[0], Share(key=key), resolved=True)) as samples:
            while group := list(islice(samples, self.n)):
                yield group


def _outcomes(chunk: Chunk) -> list[object]:
    """The samples and the failures, in order."""
    placed = [*zip(chunk.slots.tolist(), chunk.samples(), strict=True), *((f.slot, f) for f in chunk.failures)]
    return [outcome for _, outcome in sorted(placed, key=lambda pair: pair[0])]
