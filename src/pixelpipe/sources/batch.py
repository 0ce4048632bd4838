"""`.batch(n)` of an indexed pipe."""

from __future__ import annotations

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import WHOLE, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.fields import Schema
from pixelpipe.order.keys import fold
from pixelpipe.order.passes import split_offsets
from pixelpipe.sources.base import Info, Source, digest
from pixelpipe.sources.blocks import samples_of
from pixelpipe.sources.node import Node
from pixelpipe.types import Ints


class Grouped(Source):
    """Lists of `size` consecutive samples."""

    passes_fields = False

    def __init__(self, node: Node, size: int) -> None:
        self.nodes = [node]
        self._size = size

    def __len__(self) -> int:
        return -(-len(self.nodes[0]) // self._size)

    def read(self, indices: Ints, keys: Ints, context: Context) -> Chunk:
        chunk = Chunk({WHOLE: Objects(indices.tolist())}, keys)
        offsets, places = split_offsets(indices) if self.advances else (indices * 0, indices)
        chunk.rebuild(self._group, offsets.tolist(), places.tolist(), keys.tolist())
        return chunk

    def _group(self, offset: int, index: int, key: int) -> list[object]:
        node = self.nodes[0]
        indices = np.arange(index * self._size, min((index + 1) * self._size, len(node)))
        return list(samples_of(node.read(offset + indices, fold(key, -1 - indices), Context()), node.info.name))

    def _info(self) -> Info:
        inner = self.nodes[0].info
        return Info(f"{inner.name}.batch({self._size})", Schema.rebuilt(inner.schema), remote=inner.remote)

    def fingerprint(self) -> str:
        return digest(self.nodes[0].fingerprint(), "batch", self._size)
