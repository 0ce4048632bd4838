"""`Epochs`: the one owner of a Loader's epoch and its position in it."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import replace

import torch

from pixelpipe.integrations.lightning import EpochCounter, FitCall
from pixelpipe.loader.assembly import Batches
from pixelpipe.loader.epoch_plan import EpochPlan
from pixelpipe.loader.grouped_plan import GroupedPlan
from pixelpipe.loader.indexed_plan import IndexedPlan
from pixelpipe.loader.mixtures import check_mixtures
from pixelpipe.loader.options import OrderOptions, optional_number
from pixelpipe.loader.state import AS_DATALOADER, END, Progress, State, read_progress
from pixelpipe.loader.stream_plan import StreamPlan
from pixelpipe.loader.topology import find_ranks

_PEEKS = 3  # iterations that may be left early without counting


class Epochs:
    """Moves the epoch and the position: for iterations, `set_epoch`, states, samplers and Lightning.

    `fit` is None unless the caller is Lightning's training loop.
    """

    def __init__(self, options: OrderOptions, rank: int | None, world_size: int | None) -> None:
        self._options = options
        self._given_ranks = _given_ranks(rank, world_size, options.sampler.ranks if options.sampler else None)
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
        self._beyond_first = False  # whether the latest of them gave more than one batch
        self._leaving_counts = options.as_dataloader  # whether an epoch that is left early is over
        self._just_restored = False

    @property
    def epoch(self) -> int:
        self._follow()
        return self._progress.epoch

    def plan(self, epoch: int) -> EpochPlan:
        """Ranks are looked up each time, since a framework may start them after the Loader is made."""
        ranks = find_ranks(*self._given_ranks)
        if ranks.world > 1 and self.latest_plan.options.as_dataloader and self._given_ranks == (None, None):
            raise ValueError(
                f"this job has {ranks.world} ranks, and neither the dataset nor a DistributedSampler says whether they "
                "are to share its samples. To share them, pass pp.Pipe(dataset); for this rank to read all that it is "
                "given, pass rank=0, world_size=1; or use pp.DataLoader, which does as torch's DataLoader does"
            )
        if (epoch, ranks) != (self.latest_plan.epoch, self.latest_plan.ranks):
            self.latest_plan = replace(self.latest_plan, epoch=epoch, ranks=ranks)
        return self.latest_plan

    def set_epoch(self, epoch: int) -> None:
        self._follow()
        self._choose(epoch)

    def draw_seed(self) -> None:
        """As late as possible, since a script may seed torch after it has made its loaders."""
        plan = self.latest_plan
        if plan.options.draws_seed and plan.torch_seed is None and not plan.restored:
            self.latest_plan = replace(plan, torch_seed=int(torch.randint(2**53, (), device="cpu")))

    def follow_lightning(self, fit: FitCall) -> None:
        """For Lightning's call to `set_epoch`, whose number may not be the data's."""
        if not self._lightning.unsettled:
            self._follow(fit)

    def save(self) -> State:
        self._follow()
        self.draw_seed()
        progress = Progress(self._progress.epoch + 1) if self._progress.position == END else self._progress
        return self.plan(progress.epoch).save(progress)

    def restore(self, state: Mapping[str, object], fit: FitCall | None) -> None:
        self._follow()
        progress = read_progress(state)
        options, ranks = self._options, find_ranks(*self._given_ranks)
        if fit is not None and not options.node.indexed and options.steps_per_epoch is None:
            fit.check_resumes_streams()
        if options.as_dataloader and not state.get(AS_DATALOADER):
            options = options.sharing_out()
        plan = replace(self.latest_plan, options=options, epoch=progress.epoch, ranks=ranks)
        self.latest_plan = plan.restore(dict(state), progress)
        self._move_to(progress if progress.position else Progress(progress.epoch))
        self._just_restored = True
        if fit is not None:
            self._lightning.restored(fit, progress.epoch, within_epoch=progress.position > 0)

    def iterate(self, run: Callable[[EpochPlan, Progress], Batches], fit: FitCall | None) -> Iterator[object]:
        """The rest of the epoch, as `run` makes it. Only the latest iteration moves the position."""
        self._follow(fit)
        self.draw_seed()
        if (sampler := self.latest_plan.options.sampler) is not None:
            sampler.refresh()
        if self._unfinished and fit is None:
            self._after_leaving_early()
        plan, start = self.plan(self._start.epoch), self._start
        plan.bookmark(self._progress)
        if plan.rules.advances_mixtures:
            check_mixtures(plan.options)
        self._warn(plan)
        iteration = self._iteration = object()
        self._progress, self._just_restored, first = start, False, True
        batches = run(plan, start)
        with closing(self._one_behind(batches, start, fit) if fit and fit.reads_ahead else batches) as batches:
            for batch in batches:
                if iteration is self._iteration:
                    self._unfinished += first and batch.size > 0
                    self._beyond_first = not first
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

    def _after_leaving_early(self) -> None:
        """A look at the first batches does not count, but a loop that always breaks must not see only those."""
        plan = self.plan(self._start.epoch)
        alone, shuffles = plan.ranks.world == 1, plan.options.shuffle or plan.options.sampler is not None
        habit = shuffles and self._unfinished >= _PEEKS
        self._leaving_counts |= habit and alone and self._beyond_first
        if self._leaving_counts and (alone or self._beyond_first):  # one rank may look at a first batch by itself
            self._move_to(Progress(plan.epoch + 1))
        elif habit:
            text = (
                f"epoch {plan.epoch} was left early {_PEEKS} times, and would start over with the same batches: "
                "for short epochs pass steps_per_epoch, or call set_epoch before each"
            )
            if self._beyond_first and plan.options.shuffle:
                raise RuntimeError(text)
            if self._unfinished == _PEEKS:
                warnings.warn(text, stacklevel=4)

    def _choose(self, epoch: int) -> None:
        """A position that was restored in that epoch is kept, even at its end."""
        self._unfinished, self._leaving_counts = 0, False  # the script counts the epochs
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
        sampler = self.latest_plan.options.sampler
        epoch = None if sampler is None else sampler.new_epoch()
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
