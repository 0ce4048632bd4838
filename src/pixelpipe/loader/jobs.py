"""Planning the batches of an indexed pipe."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixelpipe.loader.state import Progress
from pixelpipe.loader.topology import Place
from pixelpipe.order.indices import joined
from pixelpipe.order.keys import Ints, derive, fold
from pixelpipe.order.orders import Floats, Order, Passes, make_order
from pixelpipe.order.steps import Steps
from pixelpipe.sources.base import Source

SUBSTITUTES = 32  # tried for one slot
# Positions planned at once, by whether samples are small. Above 500, each NumPy call lets go of the GIL.
_PLANNED = {False: 500, True: 4096}


@dataclass(frozen=True)
class Job:
    """One rank's batch, before anything is read."""

    source: Source
    indices: Ints
    keys: Ints
    after: Progress  # once it is handed out
    last: bool
    spare: Source | None = None  # a stream's previous batch, in case this one has no good sample

    def substitute(self, slot: int, attempt: int) -> tuple[Source, Ints]:
        """A sample to stand in for one that failed: from the same shard, so that nothing is fetched."""
        source = self.spare if self.spare is not None and attempt >= SUBSTITUTES // 2 else self.source
        low, high = 0, len(source)
        if (sizes := source.info.shard_sizes) is not None:
            ends = np.cumsum(sizes)
            shard = np.searchsorted(ends, self.indices[slot], side="right")
            if sizes[shard] > attempt + 1:
                low, high = int(ends[shard] - sizes[shard]), int(ends[shard])
        return source, np.array([low + derive(int(self.keys[slot]), "substitute", attempt) % (high - low)])


@dataclass(frozen=True)
class Schedule:
    """Everything that decides which samples an epoch holds, and in what order."""

    batch_size: int
    shuffle: bool
    seed: int
    drop_last: bool
    steps_per_epoch: int | None
    bounds: Floats | None  # the running total of the weights
    window: int
    lanes: int
    place: Place

    @property
    def epoch_samples(self) -> int | None:
        return None if self.steps_per_epoch is None else self.steps_per_epoch * self.batch_size * self.place.world

    def steps(self, source: Source, position: int = 0) -> Steps:
        stop = self.epoch_samples or len(source)
        return Steps(min(position, stop), stop, self.batch_size, self.place.world, self.drop_last, self.lanes)

    def jobs(self, source: Source, start: Progress, in_flight: int) -> Generator[Job, None, None]:
        """The rest of an epoch. With `steps_per_epoch`, epochs are consecutive stretches of one pass after another."""
        size, steps = len(source), self.steps(source, start.position)
        walk = source.walk() if self.bounds is None else None
        source = source if walk is None else walk.pool
        sizes = source.info.shard_sizes

        def order_of(number: int) -> Order:
            if walk is not None:
                stop = origin + steps.stop - number * size
                return walk.order(self.seed if self.shuffle else None, self.lanes, self.window, number, stop)
            key = derive(self.seed, number, "order") if self.shuffle else None
            return make_order(size, key, sizes=sizes, lanes=self.lanes, window=self.window, bounds=self.bounds)

        passes = Passes(size, order_of)
        origin, key = start.epoch * steps.stop, derive(self.seed, start.epoch, "samples")
        count = steps.taken_by(self.place.rank)
        needed: deque[list[int]] = deque(maxlen=in_flight + 1)  # batches that are not made yet still need their shards
        together = max(1, _PLANNED[source.info.small] // self.batch_size)
        for first in range(0, count, together):
            parts = [steps.positions(step, self.place.rank) for step in range(first, min(first + together, count))]
            positions = joined(parts)
            indices, keys, stop = passes[origin + positions], fold(key, positions), 0
            for step, part in enumerate(parts, first + 1):
                if sizes is not None:
                    needed.append(passes.needed(origin + part))
                    source.prefetch(np.array(list(dict.fromkeys(index for some in needed for index in some)), np.int64))
                rows, stop = slice(stop, stop + len(part)), stop + len(part)
                yield Job(source, indices[rows], keys[rows], Progress(start.epoch, steps.edge(step)), step == count)


def running_total(weights: Sequence[float] | Any, size: int) -> Floats:
    values = np.asarray(weights, np.float64)
    if values.shape != (size,):
        raise ValueError(
            f"weights needs one number for each of the {size} samples, but its shape is {values.shape}; "
            "from a weight per class, make them with class_weights[labels]"
        )
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ValueError("weights must be finite, not negative, and not all zero")
    return np.concatenate([[0.0], np.cumsum(values / values.max())])
