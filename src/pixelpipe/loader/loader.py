"""`Loader`: the one place where samples are reshuffled, shared among ranks and batched."""

from __future__ import annotations

import math
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils.data import Dataset

from pixelpipe.loader import state as states
from pixelpipe.loader.engine import Engine
from pixelpipe.loader.jobs import Schedule, running_total
from pixelpipe.loader.state import Progress
from pixelpipe.loader.tally import Tally
from pixelpipe.loader.topology import find_place
from pixelpipe.pipes.choosing import whole_number
from pixelpipe.pipes.explaining import explain
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.sources.base import Stream, digest

_WINDOW, _WINDOW_IN_ORDER = 8, 4  # shards; docs/training.md has the measurements behind the first


class Loader:
    """Batches of a pipe, made ahead of the consumer by threads, in an order that depends only on seed and epoch.

    For an indexed pipe, each sample comes once per epoch over all ranks, and a global batch is the same for any
    number of workers and ranks. Batches are ordinary tensors, safe to keep.

    Args:
        pipe: a `Pipe`, or anything that `Pipe` takes.
        batch_size: samples per step on each rank.
        shuffle: a new order in each epoch.
        seed: decides the order and every random transform. It must be the same on all ranks.
        drop_last: leave out the samples that do not fill a last global batch.
        num_workers: by default this rank's share of the usable cores. With 0, all work is done in the caller's thread.
        processes: run the stages in processes, for Python code that holds the GIL.
        device: where batches are delivered.
        collate_fn: makes a batch from a list of samples.
        batch_transform: applied to each batch, on the device; for instance `T.MixUp`.
        on_error: for a sample that cannot be made: `"raise"`, `"replace"` it with another, or `"skip"` it.
        max_errors: bad samples allowed per epoch and rank; by default 100, or 5% of those loaded if that is more.
        weights: one per sample. Each epoch then draws `len(pipe)` samples with replacement.
        steps_per_epoch: a fixed number of full batches per epoch.
        window: how many remote shards are mixed at a time.
        lanes: into how many parts remote shards are dealt; by default the number of nodes of the first run.
        rank, world_size: by default from `torch.distributed`, or torchrun's variables.
    """

    batch_sampler = None  # Lightning looks for one wherever there is a `sampler`

    def __init__(
        self,
        pipe: Any,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        num_workers: int | None = None,
        processes: bool = False,
        device: torch.device | str | int | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        batch_transform: Callable[..., Any] | None = None,
        on_error: str = "raise",
        max_errors: int | None = None,
        weights: Sequence[float] | Any | None = None,
        steps_per_epoch: int | None = None,
        window: int | None = None,
        lanes: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self._pipe = Pipe(pipe)
        if self._pipe._grouped:
            raise ValueError("the Loader makes the batches, after it has shuffled: take .batch() off the pipe")
        if on_error not in ("raise", "replace", "skip"):
            raise ValueError(f'on_error must be "raise", "replace" or "skip", not {on_error!r}')
        self._rank, self._world_size = _optional("rank", rank, 0), _optional("world_size", world_size, 1)
        if (rank is None) != (world_size is None) or (rank or 0) >= (world_size or 1):
            raise ValueError(f"give both rank and world_size, with rank the smaller: not {rank} and {world_size}")
        self._batch_size = whole_number("batch_size", batch_size, 1)
        self._seed = whole_number("seed", seed, -math.inf)
        self._bounds = None if weights is None else running_total(weights, len(self._pipe._node.samples("weights=")))
        self._shuffle = bool(shuffle) or weights is not None
        self._drop_last = drop_last
        self._steps_per_epoch = _optional("steps_per_epoch", steps_per_epoch, 1)
        if steps_per_epoch is not None and not self._pipe:
            raise ValueError(f"{self._pipe._source.info.name} is empty, so it cannot fill steps_per_epoch steps")
        self._given = {"window": _optional("window", window, 1), "lanes": _optional("lanes", lanes, 1)}
        self._restored: Mapping[str, Any] = {}
        self._on_error, self._max_errors = on_error, _optional("max_errors", max_errors, 0)
        workers = _optional("num_workers", num_workers, 0)
        self._engine = Engine(
            self._pipe._node, self._batch_size, workers, processes, device, collate_fn, batch_transform, on_error
        )

        self._start = Progress()  # where the next iteration begins
        self._progress = self._start  # what has been handed out
        self._just_restored = False
        self._iteration: object = None  # the one whose progress counts
        self._abandoned = 0
        self._tally = Tally()

    @property
    def dataset(self) -> Dataset[Any]:
        """The pipe, as code written for torch's DataLoader expects to find it: map-style if it is indexed."""
        return self._pipe.as_dataset() if self._pipe._indexed else self._pipe

    @property
    def batch_size(self) -> int:
        return self._batch_size

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or that the next iteration starts."""
        return self._progress.epoch

    @property
    def sampler(self) -> Any:
        """Has `set_epoch`, where training frameworks look for it."""
        return SimpleNamespace(set_epoch=self.set_epoch)

    def __len__(self) -> int:
        """The steps that this rank takes in a whole epoch."""
        if self._steps_per_epoch is not None:
            return self._steps_per_epoch
        schedule = self._schedule()
        return schedule.steps(self._pipe._node.samples("len() without steps_per_epoch")).taken_by(schedule.place.rank)

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's epoch. A position that was restored in that epoch is kept, even at its end."""
        epoch = whole_number("epoch", epoch, 0)
        if self._just_restored and self._start == Progress(epoch + 1):
            self._move_to(Progress(epoch, states.END))
        elif epoch != self._start.epoch:
            self._move_to(Progress(epoch))
        else:
            self._progress = self._start  # a peek does not count

    def state_dict(self) -> dict[str, Any]:
        """What has been handed out so far, as small JSON data."""
        finished = self._progress.position == states.END
        return states.save(Progress(self.epoch + 1) if finished else self._progress, self._settings())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next iteration continue from a `state_dict`. One from other data or another seed is refused."""
        progress = states.parse(state)
        before, self._restored = self._restored, dict(state)
        try:
            states.check(state, self._settings(), between_epochs=progress.position == 0)
        except ValueError:
            self._restored = before
            raise
        self._move_to(progress)
        self._just_restored = True

    def stats(self) -> dict[str, Any]:
        """Figures for the latest iteration on this rank. A `wait_share` near 1 means that loading is the limit."""
        return self._tally.report()

    def explain(self) -> str:
        """The pipe's plan, and how this Loader runs it."""
        return f"{explain(self._pipe._node, self._engine.plan)}\n{self._engine.describe()}"

    def __iter__(self) -> Iterator[Any]:
        asked_at = time.perf_counter()
        schedule, start = self._schedule(), self._start
        self._warn(schedule)
        self._progress, self._just_restored = start, False
        iteration = self._iteration = object()
        tally = self._tally = Tally(self._pipe._source.info.name, self._on_error, self._max_errors)
        if start.position != states.END:
            with closing(self._engine.run(schedule, start, tally)) as batches:
                for job, made in batches:
                    if iteration is self._iteration:
                        self._abandoned += not tally.batches
                        self._progress = job.after
                        if job.last and not tally.batches and schedule.place.connected and schedule.place.world > 1:
                            # It may be a peek on this rank alone, so the next iteration moves only if this one ends.
                            self._progress = Progress(start.epoch + 1)
                        elif job.last:
                            self._move_to(Progress(start.epoch + 1))
                    if made.size:
                        tally.handed_out(made.size, asked_at)
                        yield made.batch
                        asked_at = time.perf_counter()
                    del made  # so that its memory can be reused as soon as the consumer lets go
        if tally.failures and not tally.images and start.position == 0:
            tally.give_up("an epoch in which no sample could be loaded")
        if iteration is self._iteration:
            self._move_to(Progress(start.epoch + 1))

    def _move_to(self, progress: Progress) -> None:
        self._start = self._progress = progress
        self._iteration, self._abandoned, self._just_restored = None, 0, False

    def _schedule(self) -> Schedule:
        place = find_place(self._rank, self._world_size)
        window = (
            self._given["window"] or self._restored.get("window") or (_WINDOW if self._shuffle else _WINDOW_IN_ORDER)
        )
        lanes = self._given["lanes"] or self._restored.get("lanes") or place.nodes
        lanes = lanes if self._sharded and self._pipe._indexed else 1
        return Schedule(
            self._batch_size,
            self._shuffle,
            self._seed,
            self._drop_last,
            self._steps_per_epoch,
            self._bounds,
            window,
            lanes,
            place,
        )

    @cached_property
    def _sharded(self) -> bool:
        return isinstance(self._pipe._source, Stream) or self._pipe._source.info.shard_sizes is not None

    @cached_property
    def _fingerprints(self) -> dict[str, Any]:
        data = self._pipe._source.fingerprint()
        sifting = [type(stage).__name__ for stage in self._pipe._node.stages if not stage.one_to_one]
        return {
            "data": digest(data, *sifting) if sifting else data,
            "weights": None if self._bounds is None else digest(self._bounds),
        }

    def _settings(self) -> dict[str, Any]:
        schedule, indexed = self._schedule(), self._pipe._indexed
        return {
            "seed": self._seed,
            "shuffle": self._shuffle,
            "samples": len(self._pipe) if indexed else None,
            **self._fingerprints,
            "epoch_samples": schedule.epoch_samples if indexed else None,
            "window": schedule.window if self._sharded else None,
            "lanes": schedule.lanes if self._sharded and indexed else None,
            "world_size": None if indexed else schedule.place.world,
            "batch_size": None if indexed else self._batch_size,
        }

    def _warn(self, schedule: Schedule) -> None:
        place, message = schedule.place, None
        if self._abandoned == 3:
            message = (
                f"epoch {self.epoch} was left early 3 times, and starts over with the same batches each time: "
                "for short epochs pass steps_per_epoch, or call set_epoch"
            )
        elif self._pipe._indexed and schedule.steps(self._pipe._node, self._start.position).uneven:
            message = (
                f"too few samples remain to give each of {place.world} ranks a last step, so some take one step fewer, "
                "which hangs a job that synchronises at every step: pass drop_last=True or a larger batch_size"
            )
        elif not self._pipe._indexed and place.world > 1 and not place.connected and self._steps_per_epoch is None:
            message = (
                "ranks may take different numbers of steps through this stream, with no process group to agree in: "
                "initialise torch.distributed, or pass steps_per_epoch"
            )
        if message is not None:
            warnings.warn(message, stacklevel=3)


def _optional(name: str, value: int | None, least: int) -> int | None:
    return None if value is None else whole_number(name, value, least)
