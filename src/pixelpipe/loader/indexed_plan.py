"""The plan for an indexed pipe. Any step of it is arithmetic on the seed and the epoch, so nothing is listed."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import nullcontext
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pixelpipe.loader.assembly import Assembler, Batches, Job, Substitutes, from_source
from pixelpipe.loader.epoch_plan import EpochPlan
from pixelpipe.loader.mixtures import shuffles
from pixelpipe.loader.state import Progress, State
from pixelpipe.loader.topology import Ranks, default_lanes
from pixelpipe.order.batches import ListedSteps
from pixelpipe.order.indices import joined
from pixelpipe.order.keys import derive, fold
from pixelpipe.order.orders import Order, Passes
from pixelpipe.order.passes import InPass, split_offsets
from pixelpipe.order.steps import Steps
from pixelpipe.sources.base import Source
from pixelpipe.sources.shard_order import source_order

# Positions planned at once, by whether samples are small. Above 500, each NumPy call lets go of the GIL.
_PLANNED = {False: 500, True: 4096}


class EpochOrder(NamedTuple):
    """The rest of an epoch. Its position p is position `origin + p` of the passes, which index `source`."""

    source: Source
    steps: Steps | ListedSteps
    passes: Passes
    origin: int = 0


class IndexedPlan(EpochPlan):
    """An epoch is one pass over the data. With `steps_per_epoch`, it is the next stretch of endless passes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        options = self.options
        self._source = options.node.samples("a Loader")
        self._sharded = self._source.info.shard_sizes is not None
        self._share = Ranks() if options.presharded else self.ranks  # which part of each step this rank takes
        self._epoch_samples = (
            options.steps_per_epoch and options.steps_per_epoch * options.batch_size * self._share.world
        )

    @cached_property
    def _lanes(self) -> int:
        """Worked out late, since the default may wait for the other ranks."""
        return (self.options.lanes or self.restored.get("lanes") or default_lanes(self.ranks)) if self._sharded else 1

    @cached_property
    def length(self) -> int:
        return self._epoch_order(self._source, 0).steps.taken_by(self._share.rank)

    def indices(self) -> Iterator[int]:
        """This rank's samples in the whole epoch."""
        order, rank = self._epoch_order(self._source, 0), self._share.rank
        for step in range(order.steps.taken_by(rank)):
            yield from split_offsets(order.passes[order.origin + order.steps.positions(step, rank)])[1].tolist()

    def batches(self, start: Progress, assembler: Assembler) -> Batches:
        source = assembler.plan.node.samples("a Loader")
        with source.open() if self._sharded else nullcontext(source) as opened:
            order = self._epoch_order(opened, start.position)
            if order.steps.uneven:
                warnings.warn(
                    f"too few samples remain to give each of {self.ranks.world} ranks a last step, so some take one "
                    "step fewer, which hangs a job that synchronises at every step: pass drop_last=True or a larger "
                    "batch_size",
                    stacklevel=5,
                )
            yield from assembler.run(self._jobs(order, assembler.depth))

    def _jobs(self, order: EpochOrder, in_flight: int) -> Generator[Job, None, None]:
        source, steps, passes, origin = order
        rank = self._share.rank
        key = derive(self.seed, self.epoch, "samples", *([self.ranks.rank] if self.options.presharded else []))
        count, sharded = steps.taken_by(rank), source.info.shard_sizes is not None
        substitutes = self._substitutes(order) if count else from_source
        needed: deque[list[int]] = deque(maxlen=in_flight + 1)  # batches that are not made yet still need their shards
        together = max(1, _PLANNED[source.info.small] // self.options.batch_size)
        for first in range(0, count, together):
            parts = [steps.positions(step, rank) for step in range(first, min(first + together, count))]
            positions = joined(parts)
            indices, keys, stop = passes[origin + positions], fold(key, positions), 0
            for step, part in enumerate(parts, first + 1):
                if sharded:
                    needed.append(passes.needed(origin + part))
                    source.prefetch(np.array(list(dict.fromkeys(index for some in needed for index in some)), np.int64))
                rows, stop = slice(stop, stop + len(part)), stop + len(part)
                after = Progress(self.epoch, steps.edge(step))
                yield Job(source, indices[rows], keys[rows], after, step == count, substitutes)

    def _epoch_order(self, source: Source, position: int) -> EpochOrder:
        size = len(source)
        steps = self._steps(position, size)
        origin = self.epoch * steps.stop
        pooled = source.pooled_order() if self.options.bounds is None else None
        if pooled is None:
            return EpochOrder(source, steps, Passes(size, lambda n: self._in_pass(self._pass_order(n), n)), origin)
        order_of = partial(pooled.order, self.seed if self.options.shuffle else None, self._lanes, self.window)
        passes = Passes(size, lambda number: order_of(number, origin + steps.stop - number * size, self._advances))
        return EpochOrder(pooled.pool, steps, passes, origin)

    def _in_pass(self, order: Order, number: int) -> Order:
        return InPass(order, number, self.seed if shuffles(self.options) else None) if self._advances else order

    def _pass_order(self, number: int) -> Order:
        key = derive(self.seed, number, "order") if self.options.shuffle else None
        return source_order(self._source, key, self._lanes, self.window, self.options.bounds, self.rules.sorts_by_shard)

    def _steps(self, position: int, size: int) -> Steps:
        stop, options = self._epoch_samples or size, self.options
        return Steps(min(position, stop), stop, options.batch_size, self._share.world, options.drop_last, self._lanes)

    def _substitutes(self, order: EpochOrder) -> Substitutes:
        return from_source

    def _settings(self) -> State:
        settings = super()._settings() | {"samples": len(self._source), "epoch_samples": self._epoch_samples}
        return settings | {"window": self.window, "lanes": self._lanes} if self._sharded else settings
