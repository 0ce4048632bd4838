"""`Job`: one rank's batch before anything is read, and what may stand in for a sample of it that fails."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from pixelpipe.loader.state import Progress
from pixelpipe.order.keys import Ints, derive
from pixelpipe.sources.base import Source

SUBSTITUTES = 32  # tried for one slot, from each place that they come from

Substitutes = Callable[["Job", int], Iterator[tuple[Source, int]]]


def from_source(job: Job, slot: int, attempts: range = range(SUBSTITUTES)) -> Iterator[tuple[Source, int]]:
    """Any of the source's samples, but from the same shard, so that nothing is fetched."""
    for attempt in attempts:
        low, high = 0, len(job.source)
        if (sizes := job.source.info.shard_sizes) is not None:
            ends = np.cumsum(sizes)
            shard = np.searchsorted(ends, job.indices[slot], side="right")
            if sizes[shard] > attempt + 1:
                low, high = int(ends[shard] - sizes[shard]), int(ends[shard])
        yield job.source, low + job.choose(slot, attempt, high - low)


def from_pass(chosen: Ints, groups: Ints | None, batch_first: bool) -> Substitutes:
    """Only samples that a sampler has `chosen`, and of the same group. With `batch_first`, the batch's own first."""

    def substitutes(job: Job, slot: int) -> Iterator[tuple[Source, int]]:
        def some(pool: Ints) -> Iterator[tuple[Source, int]]:
            for attempt in range(SUBSTITUTES if len(pool) else 0):
                yield job.source, int(pool[job.choose(slot, attempt, len(pool))])

        if batch_first:
            yield from some(job.indices)
        if groups is not None:
            yield from some(chosen[groups[chosen] == groups[job.indices[slot]]])
        if groups is None or len(job.indices) == 1:
            yield from some(chosen)

    return substitutes


@dataclass(frozen=True)
class Job:
    source: Source
    indices: Ints
    keys: Ints
    after: Progress  # once it is handed out
    last: bool
    substitutes: Substitutes = from_source  # for a slot, in the order to try them; the same in every run

    def choose(self, slot: int, attempt: int, count: int) -> int:
        return derive(int(self.keys[slot]), "substitute", attempt) % count
