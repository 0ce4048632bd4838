"""`Loader`: the one place where samples are reshuffled, shared among ranks and batched."""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any

import torch
from torch.utils.data import BatchSampler, Dataset

from pixelpipe.integrations.lightning import Fit, calling_fit
from pixelpipe.loader import census
from pixelpipe.loader.choice import choose, optional
from pixelpipe.loader.device import Delivery
from pixelpipe.loader.engine import Engine
from pixelpipe.loader.epochs import Epochs
from pixelpipe.loader.samplers import OwnSampler
from pixelpipe.loader.scheduler import Scheduler
from pixelpipe.loader.state import END, Progress
from pixelpipe.loader.tally import Tally
from pixelpipe.loader.workers import Workers
from pixelpipe.pipes.explain import explain
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.pipes.subset import whole_number


class Loader:
    """Batches of a pipe or a dataset, made ahead of your loop, in an order that depends only on seed and epoch.

    It takes the place of torch's `DataLoader`, and takes its arguments. For an indexed pipe, each sample comes once per
    epoch over all ranks, and a global batch is the same for any number of workers and ranks (for remote shards, at the
    same `lanes`). Batches are ordinary tensors, safe to keep.

    Args:
        pipe: a `Pipe`, a dataset, or anything else that `Pipe` takes. It may also be passed as `dataset`.
        batch_size: samples per step on each rank.
        shuffle: a new order in each epoch.
        sampler, batch_sampler: any of torch's, or your own. It is drawn once per epoch, alike on all ranks.
        num_workers: by default this rank's share of the usable cores. With 0, all work is done in the caller's thread.
        collate_fn: makes a batch from a list of samples.
        pin_memory: deliver batches in pinned memory, if there is a GPU. `device` does that and the copy too.
        drop_last: leave out the samples that do not fill a last global batch.
        timeout: seconds to wait for a batch before raising an error; 0 is no limit.
        worker_init_fn, multiprocessing_context: for the workers of `processes=True`.
        generator: on one rank, its initial seed serves as `seed`.
        prefetch_factor: the fewest batches to have under way.
        persistent_workers, pin_memory_device, in_order: accepted, and change nothing.
        seed: decides the order and every random transform. It must be the same on all ranks.
        processes: run the stages in processes, for Python code that holds the GIL.
        device: where batches are delivered.
        batch_transform: applied to each batch, on the device; for instance `T.MixUp`.
        on_error: for a sample that cannot be made: `"raise"`, `"replace"` it with another, or `"skip"` it.
        max_errors: bad samples allowed per epoch and rank; by default 100, or 5% of those loaded if that is more.
        weights: one per sample. Each epoch then draws `len(pipe)` samples with replacement.
        group_by: one value per sample. Each batch then holds samples of one value.
        steps_per_epoch: a fixed number of full batches per epoch.
        window: how many remote shards are mixed at a time.
        lanes: into how many parts remote shards are dealt; by default enough for each node to read its own.
        rank, world_size: by default from `torch.distributed`, or the variables of torchrun, mpirun or srun.
    """

    def __init__(
        self,
        pipe: Any = None,
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: Any = None,
        generator: torch.Generator | None = None,
        *,
        dataset: Any = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seed: int = 0,
        processes: bool = False,
        device: torch.device | str | int | None = None,
        batch_transform: Callable[..., Any] | None = None,
        on_error: str = "raise",
        max_errors: int | None = None,
        weights: Sequence[float] | Any | None = None,
        group_by: Sequence[Any] | Any | None = None,
        steps_per_epoch: int | None = None,
        window: int | None = None,
        lanes: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if (pipe is None) == (dataset is None):
            raise TypeError("a Loader needs one pipe or dataset, as its first argument")
        self._data = dataset if pipe is None else pipe
        self._pipe = Pipe(self._data)
        if self._pipe._grouped:
            raise ValueError("the Loader makes the batches, after it has shuffled: take .batch() off the pipe")
        node = self._pipe._node
        choice = choose(
            node,
            batch_size=batch_size,
            shuffle=shuffle,
            drop_last=drop_last,
            steps_per_epoch=steps_per_epoch,
            weights=weights,
            sampler=sampler,
            batch_sampler=batch_sampler,
            group_by=group_by,
        )
        self._scheduler = Scheduler(
            node, choice, seed=seed, generator=generator, window=window, lanes=lanes, rank=rank, world_size=world_size
        )
        workers = Workers(num_workers, processes, multiprocessing_context, worker_init_fn, timeout, prefetch_factor)
        self._engine = Engine(node, workers, Delivery(device, batch_transform, pin_memory), collate_fn, on_error)
        self._max_errors = optional("max_errors", max_errors, 0)
        self._sampler, self._batch_sampler = sampler, batch_sampler
        self._epochs = Epochs()
        self._tally = Tally()
        self._warned: set[str] = set()
        census.sign()

    # What code written for torch's DataLoader expects to find

    @property
    def dataset(self) -> Any:
        """The torch dataset that was given. Or else the pipe, in its map-style form if it is indexed."""
        if isinstance(self._data, Dataset | list) and not isinstance(self._data, Pipe):
            return self._data
        return self._pipe.as_dataset() if self._pipe._indexed else self._pipe

    @property
    def sampler(self) -> Any:
        """The sampler that was given. Or else one that lists this rank's indices in the epoch, and has `set_epoch`."""
        return OwnSampler(self) if self._sampler is None else self._sampler

    @property
    def batch_sampler(self) -> Any:
        """The batch sampler that was given. Or else torch's, around `sampler`."""
        given = self._batch_sampler
        return BatchSampler(self.sampler, self.batch_size, self.drop_last) if given is None else given

    @property
    def batch_size(self) -> int:
        """Samples per step on each rank. With a batch sampler that does not say, only a guess."""
        return self._scheduler.choice.batch_size

    @property
    def drop_last(self) -> bool:
        """Whether the samples that do not fill a last global batch are left out."""
        return self._scheduler.choice.drop_last

    @property
    def num_workers(self) -> int:
        """The number that was given, or else this rank's share of the cores."""
        return self._engine.workers.number()

    def __len__(self) -> int:
        """The steps that this rank takes in a whole epoch."""
        return self._scheduler.length(self.epoch)

    # Epochs and checkpoints

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or that the next iteration starts."""
        self._follow_sampler()
        return self._epochs.progress.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's epoch. A position that was restored in that epoch is kept, even at its end."""
        self._follow_sampler()
        self._choose(whole_number("epoch", epoch, 0))

    def state_dict(self) -> dict[str, Any]:
        """What has been handed out so far, as small JSON data."""
        self._follow_sampler()
        return self._scheduler.save(self._epochs.saved)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration continue from a `state_dict`. One from other data or another seed is refused."""
        self._follow_sampler()
        progress, fit = self._scheduler.restore(state), calling_fit(self)
        self._epochs.restore(progress)
        if fit is not None:
            skew = int(progress.position > 0 and fit.stopped_within(progress.epoch))
            self._epochs.lightning.settle(fit, skew, followed=False)

    def stats(self) -> dict[str, Any]:
        """Figures for the latest iteration on this rank. A `wait_share` near 1 means that loading is the limit."""
        return self._tally.report()

    def explain(self) -> str:
        """The pipe's plan, and how this Loader runs it."""
        plan = explain(self._pipe._node, self._engine.plan)
        return "\n".join([plan, *self._engine.describe(self.batch_size), *self._scheduler.describe()])

    def __iter__(self) -> Iterator[Any]:
        asked_at, epochs, fit = time.perf_counter(), self._epochs, calling_fit(self)
        self._follow_sampler(fit)
        if self._scheduler.choice.sampling is not None:
            self._scheduler.choice.sampling.refresh()
        schedule = self._scheduler.schedule(epochs.start.epoch)
        self._scheduler.bookmarks.note(schedule, epochs.progress)
        start, together = self._scheduler.bookmarks.locate(schedule, epochs.start), schedule.place.in_company
        self._warn(self._scheduler.doubts(schedule, start))
        iteration = epochs.begin()
        tally = self._tally = Tally(self._pipe._source.info.name, self._engine.on_error, self._max_errors)
        if start.position != END:
            batches = self._engine.run(schedule, start, tally)
            with closing(epochs.one_behind(batches, start, fit) if fit and fit.reads_ahead else batches) as batches:
                for job, made in batches:
                    if iteration is epochs.iteration:
                        epochs.abandoned += not tally.batches
                        epochs.progress = job.after
                        if job.last:
                            self._scheduler.ended(schedule, job.after)
                            epochs.finish(maybe_a_peek=together and not tally.batches)
                    if made.size:
                        tally.handed_out(made.size, asked_at)
                        yield made.batch
                        asked_at = time.perf_counter()
                    del made  # so that its memory can be reused as soon as the consumer lets go
        if tally.failures and not tally.images and start.position == 0:
            tally.give_up("an epoch in which no sample could be loaded")
        if iteration is epochs.iteration:
            epochs.finish()

    def _choose(self, epoch: int) -> None:
        if (progress := self._epochs.progress).cursors:
            self._scheduler.bookmarks.note(self._scheduler.schedule(progress.epoch), progress)
        self._epochs.choose(epoch)

    def _follow_sampler(self, fit: Fit | None = None) -> None:
        """Take the epoch that a sampler's own `set_epoch` was given; or in Lightning's training loop, that loop's."""
        sampling, epochs = self._scheduler.choice.sampling, self._epochs
        epoch = None if sampling is None else sampling.epoch_set()
        if fit is not None:
            if not epochs.lightning.knows(fit) and (state := fit.unused_state(self)) is not None:
                self.load_state_dict(state)
            epoch = None if fit.reads_ahead and epochs.just_restored else epochs.lightning.news(fit)
        if epoch is not None:
            self._choose(epoch)

    def _sampler_told(self, epoch: int) -> None:
        if (fit := calling_fit(self)) is None:
            self.set_epoch(epoch)
        elif not self._epochs.lightning.unsettled:
            self._follow_sampler(fit)

    def _warn(self, doubts: Iterable[str]) -> None:
        if self._epochs.abandoned == 3:
            warnings.warn(
                f"epoch {self.epoch} was left early 3 times, and starts over with the same batches each time: "
                "for short epochs pass steps_per_epoch, or call set_epoch",
                stacklevel=3,
            )
        for doubt in set(doubts) - self._warned:
            self._warned.add(doubt)
            warnings.warn(doubt, stacklevel=3)

    def _indices(self) -> Iterator[int]:
        schedule = self._scheduler.schedule(self.epoch)
        _, steps, passes, origin = schedule.layout(self._pipe._node.samples("loader.sampler"), Progress(self.epoch))
        for step in range(steps.taken_by(schedule.dealt.rank)):
            yield from passes[origin + steps.positions(step, schedule.dealt.rank)].tolist()
