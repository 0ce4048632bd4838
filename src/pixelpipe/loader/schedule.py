"""`Schedule`: which samples an epoch holds, and in what order. For an indexed pipe it plans the batches too."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pixelpipe.loader.choice import Choice
from pixelpipe.loader.jobs import Job, Substitutes, from_pass, from_source
from pixelpipe.loader.state import Progress
from pixelpipe.loader.topology import Place
from pixelpipe.order.batches import Batches, Listed, Runs, group
from pixelpipe.order.indices import joined
from pixelpipe.order.keys import derive, fold
from pixelpipe.order.orders import Lanes, Order, Passes, WeightedLanes, make_order
from pixelpipe.order.steps import Steps
from pixelpipe.sources.base import Source
from pixelpipe.sources.shard_order import order_by_shard

# Positions planned at once, by whether samples are small. Above 500, each NumPy call lets go of the GIL.
_PLANNED = {False: 500, True: 4096}


class Layout(NamedTuple):
    """The rest of an epoch. Its position p is position `origin + p` of the passes, which index `source`."""

    source: Source
    steps: Steps | Batches
    passes: Passes
    origin: int = 0


@dataclass(frozen=True)
class Schedule:
    choice: Choice
    seed: int
    place: Place
    window: int
    lanes: int
    edition: int  # of the order; see `state.EDITION`
    run: int | None = None  # with groups: how many samples of one come together
    since: int | None = None  # for a stream that goes on from epoch to epoch: the epoch in which it began
    mix: bool = False  # for a stream: whether its parts take turns, and what is sifted is shuffled again

    @cached_property
    def dealt(self) -> Place:
        """The place for which an order is shared out. A sampler may have done that already."""
        sampling = self.choice.sampling
        return Place(0, 1) if sampling is not None and sampling.shards_itself else self.place

    @property
    def epoch_samples(self) -> int | None:
        steps = self.choice.steps_per_epoch
        return None if steps is None else steps * self.choice.batch_size * self.dealt.world

    def length(self, source: Source, epoch: int) -> int:
        """This rank's steps in a whole epoch. A sampler that knows its length is not drawn for this."""
        sampling, rank = self.choice.sampling, self.dealt.rank
        if sampling is None or sampling.length is None or self.choice.groups is not None:
            return self.layout(source, Progress(epoch)).steps.taken_by(rank)
        if sampling.batched:
            return -(-sampling.length // self.dealt.world)
        return self._steps(0, sampling.length).taken_by(rank)

    def layout(self, source: Source, start: Progress) -> Layout:
        """With `steps_per_epoch`, epochs are consecutive stretches of one pass after another."""
        choice, world = self.choice, self.dealt.world
        if choice.sampling is None and choice.groups is None:
            steps = self._steps(start.position, len(source))
            origin, walk = start.epoch * steps.stop, source.walk() if choice.bounds is None else None
            if walk is None:
                return Layout(source, steps, Passes(len(source), partial(self._order, source)), origin)
            order_of = partial(walk.order, self.seed if choice.shuffle else None, self.lanes, self.window)
            passes = Passes(len(source), lambda n: order_of(n, origin + steps.stop - n * len(source)))
            return Layout(walk.pool, steps, passes, origin)
        if self.epoch_samples is not None:
            size = self._pass_size(source)
            passes = Passes(size, lambda n: self._pass(source, n)[0].resized(size))
            return Layout(source, self._steps(start.position, size), passes, start.epoch * self.epoch_samples)
        order, runs = self._pass(source, start.epoch)
        passes, position = Passes(len(order), lambda _: order), min(start.position, len(order))
        if runs is None:
            return Layout(source, self._steps(position, len(order)), passes)
        if choice.groups is None:
            return Layout(source, Batches.whole(runs.edges, position, world, choice.drop_last), passes)
        return Layout(source, Batches.shared(runs.edges, position, choice.batch_size, world, choice.drop_last), passes)

    def jobs(self, layout: Layout, epoch: int, in_flight: int) -> Generator[Job, None, None]:
        (source, steps, passes, origin), rank = layout, self.dealt.rank
        key = derive(self.seed, epoch, "samples", *([] if self.dealt is self.place else [self.place.rank]))
        count, sharded = steps.taken_by(rank), source.info.shard_sizes is not None
        substitutes = self._substitutes(layout, sharded) if count else from_source
        needed: deque[list[int]] = deque(maxlen=in_flight + 1)  # batches that are not made yet still need their shards
        together = max(1, _PLANNED[source.info.small] // self.choice.batch_size)
        for first in range(0, count, together):
            parts = [steps.positions(step, rank) for step in range(first, min(first + together, count))]
            positions = joined(parts)
            indices, keys, stop = passes[origin + positions], fold(key, positions), 0
            for step, part in enumerate(parts, first + 1):
                if sharded:
                    needed.append(passes.needed(origin + part))
                    source.prefetch(np.array(list(dict.fromkeys(index for some in needed for index in some)), np.int64))
                rows, stop = slice(stop, stop + len(part)), stop + len(part)
                after = Progress(epoch, steps.edge(step))
                yield Job(source, indices[rows], keys[rows], after, step == count, substitutes)

    def drawn(self, source: Source, progress: Progress) -> str | None:
        """Within an epoch, a fingerprint of what the sampler drew for the pass that has been reached."""
        sampling, number = self.choice.sampling, progress.epoch
        if sampling is None or sampling.shards_itself or not progress.position:
            return None
        if self.epoch_samples is not None:
            number = (progress.epoch * self.epoch_samples + progress.position - 1) // self._pass_size(source)
        return sampling.draw(self.seed, number).fingerprint

    def _steps(self, position: int, size: int) -> Steps:
        stop, choice = self.epoch_samples or size, self.choice
        return Steps(min(position, stop), stop, choice.batch_size, self.dealt.world, choice.drop_last, self.lanes)

    def _order(self, source: Source, number: int) -> Order:
        key, sizes = derive(self.seed, number, "order") if self.choice.shuffle else None, source.info.shard_sizes
        if self.edition > 1:
            return order_by_shard(source, key, self.lanes, self.window, self.choice.bounds)
        return make_order(
            len(source), key, sizes=sizes, lanes=self.lanes, window=self.window, bounds=self.choice.bounds
        )

    def _pass(self, source: Source, number: int) -> tuple[Listed, Runs | None]:
        """A sampler's or groups' order, and its runs if batches must keep to those."""
        sampling, groups = self.choice.sampling, self.choice.groups
        if sampling is None:
            order, size = self._order(source, number), len(source)
        else:
            drawn = sampling.draw(self.seed, number)
            order, size = drawn.indices, sampling.kept(len(drawn.indices))
            if drawn.edges is not None:
                return Listed(drawn.indices), Runs(drawn.indices, drawn.edges)
        positions = np.arange(size)
        if groups is None:
            return Listed(order[positions]), None
        assert self.run is not None
        lanes = order if isinstance(order, Lanes | WeightedLanes) else None
        key = derive(self.seed, number, "runs") if self.choice.shuffle or sampling is not None else None
        indices = order[positions]
        runs = group(positions, groups[indices], self.run, key, None if lanes is None else lanes.windows(positions))
        chosen = runs.order if self.epoch_samples is None else runs.full(self.run)
        return Listed(indices[chosen], lanes, chosen), runs

    def _pass_size(self, source: Source) -> int:
        """With `steps_per_epoch`, every pass is made as long as the first."""
        if not self._sizes:
            sampling = self.choice.sampling
            known = sampling.length if sampling is not None and self.choice.groups is None else None
            if not (size := known or len(self._pass(source, 0)[0])):
                why = "the sampler gives no samples" if self.run is None else f"no group has {self.run} samples"
                raise ValueError(f"steps_per_epoch needs full batches, but {why}")
            self._sizes.append(size)
        return self._sizes[0]

    @cached_property
    def _sizes(self) -> list[int]:
        return []

    def _substitutes(self, layout: Layout, sharded: bool) -> Substitutes:
        sampling = self.choice.sampling
        if sampling is None and self.choice.groups is None:
            return from_source
        chosen = layout.passes.at(layout.origin)
        assert isinstance(chosen, Listed)
        return from_pass(chosen.indices, self.choice.groups, sharded or (sampling is not None and sampling.batched))
