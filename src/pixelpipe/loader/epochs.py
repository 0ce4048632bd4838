"""`Epochs`: the one owner of a Loader's epoch and its position in it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace

from pixelpipe.integrations.lightning import EpochCounter, FitCall
from pixelpipe.loader.assembly import Batches
from pixelpipe.loader.epoch_plan import EpochPlan
from pixelpipe.loader.grouped_plan import GroupedPlan
from pixelpipe.loader.indexed_plan import IndexedPlan
from pixelpipe.loader.options import OrderOptions, optional_number
from pixelpipe.loader.state import END, Progress, State, read_progress
from pixelpipe.loader.stream_plan import StreamPlan
from pixelpipe.loader.topology import find_ranks


class Epochs:
    """Moves the epoch and the position: for iterations, `set_epoch`, states, samplers and Lightning.

    An iteration that is left early does not count, so the next one has the same start. `fit` is None unless the caller
    is Lightning's training loop.
    """

    def __init__(self, options: OrderOptions, rank: int | None, world_size: int | None) -> None:
        self._sampler = options.sampler
        self._given_ranks = _given_ranks(rank, world_size, None if self._sampler is None else self._sampler.ranks)
        kind: type[EpochPlan] = StreamPlan
        if options.node.indexed:
            kind = IndexedPlan if options.sampler is None and options.groups is None else GroupedPlan
        self.latest_plan = kind(options)  # without a look at the ranks, which may not have started
        self._lightning = EpochCounter()
        self._warned: set[str] = set()
        self._start = Progress()  # where the next iteration begins
        self._progress = self._start  # what has been handed out
        self._iteration: object = None  # the one whose progress counts
        self._unfinished = 0  # the iterations that have begun from this start
        self._just_restored = False

    @property
    def epoch(self) -> int:
        self._follow()
        return self._progress.epoch

    def plan(self, epoch: int) -> EpochPlan:
        """Ranks are looked up each time, since a framework may start them after the Loader is made."""
        ranks = find_ranks(*self._given_ranks)
        if (epoch, ranks) != (self.latest_plan.epoch, self.latest_plan.ranks):
            self.latest_plan = replace(self.latest_plan, epoch=epoch, ranks=ranks)
        return self.latest_plan

    def set_epoch(self, epoch: int) -> None:
        self._follow()
        self._choose(epoch)

    def follow_lightning(self, fit: FitCall) -> None:
        """For Lightning's call to `set_epoch`, whose number may not be the data's."""
        if not self._lightning.unsettled:
            self._follow(fit)

    def save(self) -> State:
        self._follow()
        progress = Progress(self._progress.epoch + 1) if self._progress.position == END else self._progress
        return self.plan(progress.epoch).save(progress)

    def restore(self, state: Mapping[str, object], fit: FitCall | None) -> None:
        self._follow()
        progress = read_progress(state)
        self.latest_plan = self.plan(progress.epoch).restore(dict(state), progress)
        self._move_to(progress if progress.position else Progress(progress.epoch))
        self._just_restored = True
        if fit is not None:
            self._lightning.restored(fit, progress.epoch, within_epoch=progress.position > 0)

    def iterate(self, run: Callable[[EpochPlan, Progress], Batches], fit: FitCall | None) -> Iterator[object]:
        """The rest of the epoch, as `run` makes it. Only the latest iteration moves the position."""
        self._follow(fit)
        if self._sampler is not None:
            self._sampler.refresh()
        plan, start = self.plan(self._start.epoch), self._start
        plan.bookmark(self._progress)
        self._warn(plan)
        iteration = self._iteration = object()
        self._progress, self._just_restored, first = start, False, True
        batches = run(plan, start)
        with closing(self._one_behind(batches, start, fit) if fit and fit.reads_ahead else batches) as batches:
            for batch in batches:
                if iteration is self._iteration:
                    self._unfinished += first
                    self._progress = batch.after
                    if batch.last:
                        plan.bookmark(batch.after)
                        self._progress = Progress(start.epoch + 1)
                        if not (first and plan.ranks.has_peers):  # which may be a peek on this rank alone
                            self._move_to(self._progress)
                if batch.size:
                    first = False
                    yield batch.data
                del batch  # so that its memory can be reused as soon as the consumer lets go
        if iteration is self._iteration:
            self._move_to(Progress(start.epoch + 1))

    def _move_to(self, progress: Progress) -> None:
        self._start = self._progress = progress
        self._iteration, self._unfinished, self._just_restored = None, 0, False

    def _choose(self, epoch: int) -> None:
        """A position that was restored in that epoch is kept, even at its end."""
        if self._progress.cursors:
            self.plan(self._progress.epoch).bookmark(self._progress)
        if self._just_restored and self._start == Progress(epoch + 1):
            self._move_to(Progress(epoch, END))
        elif epoch != self._start.epoch:
            self._move_to(Progress(epoch))
        else:
            self._progress = self._start  # a peek does not count

    def _follow(self, fit: FitCall | None = None) -> None:
        """Takes the epoch that a sampler's own `set_epoch` was given; or in Lightning's training loop, that loop's."""
        epoch = None if self._sampler is None else self._sampler.new_epoch()
        if fit is not None:
            if not self._lightning.knows(fit):
                fit.load_unused_state()
            epoch = None if fit.reads_ahead and self._just_restored else self._lightning.new_epoch(fit)
        if epoch is not None:
            self._choose(epoch)

    def _one_behind(self, batches: Batches, behind: Progress, fit: FitCall) -> Batches:
        """For Lightning, which reads one batch ahead: each comes with the progress that the one before it made."""
        self._lightning.unsettled = True
        with closing(batches):
            for batch in batches:
                if batch.size:
                    yield replace(batch, after=behind, last=False)
                    behind, self._lightning.unsettled = batch.after, False
                    self._lightning.align(fit, behind.epoch)
                del batch

    def _warn(self, plan: EpochPlan) -> None:
        if self._unfinished == 3:
            warnings.warn(
                f"epoch {self._progress.epoch} was left early 3 times, and starts over with the same batches each "
                "time: for short epochs pass steps_per_epoch, or call set_epoch",
                stacklevel=4,
            )
        for text in plan.find_warnings():
            if text not in self._warned:
                self._warned.add(text)
                warnings.warn(text, stacklevel=4)


def _given_ranks(rank: int | None, world: int | None, sampler: tuple[int, int] | None) -> tuple[int | None, int | None]:
    given = optional_number("rank", rank, 0), optional_number("world_size", world, 1)
    if (rank is None) != (world is None) or (rank or 0) >= (world or 1):
        raise ValueError(f"give both rank and world_size, with rank the smaller: not {rank} and {world}")
    if sampler is not None and given not in ((None, None), (0, 1), sampler):
        raise ValueError(f"the sampler is rank {sampler[0]} of {sampler[1]}, not {rank} of {world}: leave those out")
    return sampler or given
