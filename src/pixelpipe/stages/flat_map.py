"""The `.flat_map` stage."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import from_samples
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.lazy import resolve_sample
from pixelpipe.errors import call_user_code
from pixelpipe.fields import Schema
from pixelpipe.order.keys import fold
from pixelpipe.stages.base import UserStage
from pixelpipe.types import Ints


class FlatMap(UserStage):  # checkpoints hold this name
    one_to_one = False

    def __init__(self, schema: Schema, fn: Callable[..., Iterable[object]], number: int) -> None:
        super().__init__(schema, "flat_map", fn, None, number)

    def run(self, chunk: Chunk, context: Context) -> None:
        groups = chunk.each(self._expand, chunk.samples())
        counts = np.array([len(group) for group in groups], np.int64)
        chunk.columns = from_samples([sample for group in groups for sample in group])
        chunk.slots = np.repeat(chunk.slots, counts)
        # Negative children, since the others belong to the random stages.
        chunk.keys = fold(np.repeat(chunk.keys, counts), -1 - _count_up(counts))

    def _expand(self, sample: object) -> list[object]:
        return call_user_code(self._listed, resolve_sample(sample))

    def _listed(self, sample: object) -> list[object]:
        results: Any = self.fn(sample)
        if isinstance(results, Mapping):
            raise TypeError(f"{self.text} returned one sample: return a list of them, or use .map")
        return [dict(result) if isinstance(result, Mapping) else result for result in results]  # it may reuse one dict

    @property
    def after(self) -> Schema:
        return self.schema.rebuilt()


def _count_up(counts: Ints) -> Ints:
    """0 to count - 1 for each count, joined."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
