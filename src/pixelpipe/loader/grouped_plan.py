"""The plan for a sampler, a batch sampler or `group_by`. Each pass over the data is listed whole."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pixelpipe.loader.assembly import SUBSTITUTES, Assembler, Batches, Job, Substitutes
from pixelpipe.loader.epoch_plan import EpochPlan
from pixelpipe.loader.indexed_plan import EpochOrder, IndexedPlan
from pixelpipe.loader.rank_store import RankStore
from pixelpipe.loader.state import FIXED_WITHIN_AN_EPOCH, Progress, State, check_settings
from pixelpipe.order.batches import ListedOrder, ListedSteps, group_into_runs
from pixelpipe.order.keys import derive
from pixelpipe.order.orders import Passes
from pixelpipe.order.passes import InPass
from pixelpipe.sources.base import Source
from pixelpipe.types import Ints


@dataclass(eq=False)
class GroupedPlan(IndexedPlan):
    """Takes each pass from a sampler or from groups, and may cut it into steps of different sizes."""

    _pass_sizes: dict[object, int] = field(default_factory=dict)
    _lanes = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        # How many samples of a group come together: a global batch, of the size that it had when the epoch began.
        self._run = self.options.batch_size * self._share.world
        if self.restored.get("epoch") == self.epoch and self.restored["position"] and self._epoch_samples is None:
            self._run = self.restored.get("run") or self._run

    @cached_property
    def length(self) -> int:
        """A sampler that knows its length is not drawn for this."""
        sampler, share = self.options.sampler, self._share
        if sampler is None or sampler.length is None or self.options.groups is not None:
            return super().length
        if sampler.batched:
            return -(-sampler.length // share.world)
        return self._steps(0, sampler.length).taken_by(share.rank)

    def describe(self) -> Iterator[str]:
        sampler, groups = self.options.sampler, self.options.groups
        if sampler is not None:
            how = "which takes this rank's share by itself" if sampler.shards_itself else "alike on all ranks"
            yield f"  in the order of {sampler.name}, {how}"
        if groups is not None:
            yield f"  each batch from one of {groups.max(initial=-1) + 1:,} groups"

    def find_warnings(self) -> Iterator[str]:
        yield from super().find_warnings()
        options = self.options
        if options.sampler is not None and self._sharded:
            yield (
                "a sampler takes samples from remote shards in any order, so each batch may download many shards: "
                "use shuffle=True, weights= or .subset, which read them a few at a time"
            )
        if options.drop_last and (small := self._small_groups()):
            yield f"{small}, so drop_last leaves them out of every epoch"

    def batches(self, start: Progress, assembler: Assembler) -> Batches:
        if self.ranks.has_peers and self._other_rank_drew_otherwise():
            raise ValueError(
                "the sampler gives other indices on another rank, so the Loader, which shares them out, would lose and "
                "repeat samples. If it takes each rank's share by itself, pass rank=0, world_size=1"
            )
        if self.options.steps_per_epoch and not self.options.drop_last and (small := self._small_groups()):
            raise ValueError(
                f"{small}, which steps_per_epoch needs: merge them with others, or drop them with drop_last=True"
            )
        return super().batches(start, assembler)

    def _small_groups(self) -> str | None:
        """Describes the groups that have too few samples for one batch, where none is drawn twice in a pass."""
        sampler = self.options.sampler and self.options.sampler.sampler
        if self.options.groups is None or self.options.bounds is not None or getattr(sampler, "replacement", False):
            return None
        sizes = np.bincount(self.options.groups)
        if not len(small := sizes[sizes < self._run]):
            return None
        return f"{len(small)} groups, with {small.sum()} samples in all, cannot fill a batch of {self._run}"

    def save(self, progress: Progress) -> State:
        return super().save(progress) | {"drawn": self._drawn(progress.position)}

    def restore(self, state: State, progress: Progress) -> EpochPlan:
        plan = super().restore(state, progress)
        check_settings(state, plan.save(progress), ignored=(*FIXED_WITHIN_AN_EPOCH, "run"))
        return plan

    def _epoch_order(self, source: Source, position: int) -> EpochOrder:
        options, world = self.options, self._share.world
        if self._epoch_samples is not None:
            size = self._pass_size()
            passes = Passes(size, lambda number: self._in_pass(self._list_pass(number).resized(size), number))
            return EpochOrder(source, self._steps(position, size), passes, self.epoch * self._epoch_samples)
        order = self._list_pass(self.epoch)
        passes, position = Passes(len(order), lambda _: self._in_pass(order, self.epoch)), min(position, len(order))
        if order.edges is None:
            return EpochOrder(source, self._steps(position, len(order)), passes)
        if options.groups is None:
            return EpochOrder(source, ListedSteps.whole(order.edges, position, world, options.drop_last), passes)
        steps = ListedSteps.shared(order.edges, position, options.batch_size, world, options.drop_last)
        return EpochOrder(source, steps, passes)

    def _list_pass(self, number: int) -> ListedOrder:
        sampler, groups = self.options.sampler, self.options.groups
        if sampler is None:
            order = self._pass_order(number)
        else:
            drawn = sampler.draw(self.seed, number)
            order = ListedOrder(drawn.indices[: sampler.kept(len(drawn.indices))], drawn.edges)
            if groups is None:
                return order
        assert groups is not None
        key = derive(self.seed, number, "runs") if self.options.shuffle or sampler is not None else None
        return group_into_runs(order, groups, self._run, key, only_full=self._epoch_samples is not None)

    def _pass_size(self) -> int:
        """With `steps_per_epoch`, every pass is made as long as the first, which is drawn only once for that."""
        sampler, groups = self.options.sampler, self.options.groups
        key = self.seed, self.window, self.rules, self._run
        if key not in self._pass_sizes:
            known = sampler.length if sampler is not None and groups is None else None
            if not (size := known or len(self._list_pass(0))):
                why = "the sampler gives no samples" if groups is None else f"no group has {self._run} samples"
                raise ValueError(f"steps_per_epoch needs full batches, but {why}")
            self._pass_sizes[key] = size
        return self._pass_sizes[key]

    def _drawn(self, position: int) -> str | None:
        """Within an epoch, a fingerprint of what the sampler drew for the pass that has been reached."""
        sampler, number = self.options.sampler, self.epoch
        if sampler is None or sampler.shards_itself or not position:
            return None
        if self._epoch_samples is not None:
            number = (self.epoch * self._epoch_samples + position - 1) // self._pass_size()
        return sampler.draw(self.seed, number).fingerprint

    def _other_rank_drew_otherwise(self) -> bool:
        drawn, store = self._drawn(1), RankStore.of_job()
        if drawn is None or store is None:
            return False
        return drawn != store.agree(f"{self.options.shared_name}/{self.epoch}", drawn)

    def _substitutes(self, order: EpochOrder) -> Substitutes:
        """Only samples that are in the pass, and of the same group."""
        sampler, groups, listed = self.options.sampler, self.options.groups, order.passes.at(order.origin)
        listed = listed.order if isinstance(listed, InPass) else listed
        assert isinstance(listed, ListedOrder)
        chosen, own_batch_first = listed.indices, self._sharded or (sampler is not None and sampler.batched)

        def pools(job: Job, slot: int) -> Iterator[Ints]:
            offset, index = job.place(slot)
            if own_batch_first:
                yield job.indices
            if groups is not None:
                yield offset + chosen[groups[chosen] == groups[index]]
            if groups is None or len(job.indices) == 1:
                yield offset + chosen

        def substitutes(job: Job, slot: int) -> Iterator[tuple[Source, int]]:
            for pool in filter(len, pools(job, slot)):
                for attempt in range(SUBSTITUTES):
                    yield job.source, int(pool[job.choose(slot, attempt, len(pool))])

        return substitutes

    def _settings(self) -> State:
        run = None if self.options.groups is None else self._run
        return super()._settings() | {"world_size": self.ranks.world if self.options.presharded else None, "run": run}
