"""Keeps a pipe shallow when it is built up in a loop. Everything that reads or plans a pipe recurses through it."""

from __future__ import annotations

import numpy as np

from pixelpipe.cache.images import ImageCache
from pixelpipe.sources.base import Info, Source, Stream
from pixelpipe.sources.gather import Concatenated, Selected
from pixelpipe.sources.node import Node
from pixelpipe.sources.streams import Chained, Prefix
from pixelpipe.types import Ints

_DEEP = 24  # pipes within pipes, from which subsets and sums are flattened
_DEEPEST = 80  # so that pickling, which takes the most calls for each level, stays within Python's limit of 1,000


def shallow(node: Node) -> Node:
    """Flattens a deeply nested pipe into one of the same samples. An indexed pipe keeps its order and fingerprint."""
    source = node.source
    if node.depth > _DEEP and isinstance(source, Source) and _can_flatten(Node(source)):
        node = node.on(_Flattened(source))
    elif node.depth > _DEEPEST and isinstance(source, Stream):
        node = node.on(_flat_stream(source))
    if node.depth > _DEEPEST:
        raise ValueError(
            f"this pipe is made of pipes that are nested over {_DEEPEST} deep. In a loop, collect the parts in a list, "
            "and mix, filter or cache them once at its end"
        )
    return node


class _Flattened(Selected):
    """Stands for subsets and sums within each other, as one subset of one sum."""

    def __init__(self, deep: Source) -> None:
        leaves, chosen = _leaves(Node(deep))
        super().__init__(leaves[0] if len(leaves) == 1 else Concatenated(*leaves), chosen)
        self._deep_info, self._fingerprint = deep.info, deep.fingerprint()
        self.forwards_passes, self.is_prefix = True, False

    def _info(self) -> Info:
        return self._deep_info

    def fingerprint(self) -> str:
        return self._fingerprint


def _can_flatten(node: Node) -> bool:
    """Whether its stages and its choice of samples can be handed down to its parts."""
    source = node.source
    holds_mixture = not source.forwards_passes and any(inner.advances for inner in source.nodes)
    is_cached = any(isinstance(stage, ImageCache) for stage in node.stages)
    return isinstance(source, Selected | Concatenated | Chained) and not holds_mixture and not is_cached


def _leaves(node: Node) -> tuple[list[Node], Ints]:
    """Its parts, each with all the stages that follow it, and the index of each of its samples in their sum."""
    source = node.source
    if not _can_flatten(node):
        return [node], np.arange(len(node))
    leaves, indices, first = list[Node](), list[Ints](), 0
    for inner in source.nodes:
        found, chosen = _leaves(inner)
        leaves += [Node(leaf.source, (*leaf.stages, *node.stages)) for leaf in found] if node.stages else found
        indices.append(first + chosen)
        first += sum(map(len, found))
    chosen = np.concatenate(indices)
    return leaves, chosen[source.locate(np.arange(len(source)))[1]] if isinstance(source, Selected) else chosen


def _flat_stream(stream: Stream) -> Stream:
    if isinstance(stream, Chained):
        return Chained(*_chained(Node(stream)))
    while isinstance(stream, Prefix) and isinstance(inner := stream.nodes[0].source, Prefix):
        if stream.nodes[0].stages:
            break
        stream = Prefix(inner.nodes[0], min(stream.n, inner.n))
    return stream


def _chained(node: Node) -> list[Node]:
    if not (isinstance(node.source, Chained) and _can_flatten(node)):
        return [node]
    return [Node(leaf.source, (*leaf.stages, *node.stages)) for inner in node.source.nodes for leaf in _chained(inner)]
