"""The work done on a piece of a batch, wherever it runs."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass

from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.order.keys import Ints
from pixelpipe.sources.base import Source, Stream
from pixelpipe.stages.base import Stage, run_stages


@dataclass(frozen=True)
class Recipe:
    """`sifting` are a stream's stages up to its last filter, and `finishing` the rest, which keep every sample."""

    source: Source | Stream
    sifting: Sequence[Stage]
    finishing: Sequence[Stage]

    def make(self, source: Source, indices: Ints, keys: Ints, slots: Ints | None, destination: Destination) -> Chunk:
        """With `slots` in a batch, the finished samples. Without, the sifted ones."""
        started = time.perf_counter()
        chunk = source.read(indices, keys)
        chunk.spent("source", time.perf_counter() - started - sum(chunk.seconds.values()))
        if slots is None:
            return run_stages(chunk, self.sifting, destination)
        run_stages(chunk.renumber(slots), self.finishing, destination)
        started = time.perf_counter()
        chunk.resolve(chunk.columns)
        chunk.spent("other decoding", time.perf_counter() - started)
        return chunk
