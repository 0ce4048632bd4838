"""`Loader`: the one place where samples are reshuffled, shared among ranks and batched."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Any, NoReturn

import torch
from numpy.typing import ArrayLike
from torch.utils.data import BatchSampler, Dataset, Sampler, default_collate

from pixelpipe.integrations.call_stack import is_argument_of
from pixelpipe.integrations.lightning import calling_fit
from pixelpipe.loader.assembly import Collate
from pixelpipe.loader.datasets import is_dataset, node_for
from pixelpipe.loader.device import DeviceOptions
from pixelpipe.loader.engine import Engine
from pixelpipe.loader.epochs import Epochs
from pixelpipe.loader.indexed_plan import IndexedPlan
from pixelpipe.loader.node_discovery import join_discovery
from pixelpipe.loader.options import OrderOptions, WorkerOptions
from pixelpipe.loader.state import State
from pixelpipe.pipes.explain import explain
from pixelpipe.pipes.pipe import Pipe
from pixelpipe.pipes.subset import whole_number

_ONLY_IN_DATALOADER = (
    *("pin_memory", "timeout", "worker_init_fn", "multiprocessing_context", "generator"),
    *("prefetch_factor", "persistent_workers", "pin_memory_device", "in_order"),
)
_FABRICS = ("lightning.fabric", "lightning_fabric")


class Loader:
    """Batches of a pipe or a dataset, made ahead of your loop, in an order that depends only on seed and epoch.

    For an indexed pipe, each sample comes once per epoch over all ranks, and a global batch is the same for any number
    of workers and ranks (for remote shards, at the same `lanes`). Batches are ordinary tensors, safe to keep.

    A torch Dataset gets what it was written for: worker processes, `default_collate`, torch's seed, and its
    `DistributedSampler`'s indices. For exactly the batches of torch's `DataLoader`, use `pp.DataLoader`.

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
        worker_init_fn, multiprocessing_context: for worker processes.
        generator: on one rank, its initial seed serves as `seed`.
        prefetch_factor: the fewest batches to have under way.
        persistent_workers: keep the processes that run a dataset from epoch to epoch, with their copies of it.
        pin_memory_device, in_order: accepted, and change nothing.
        seed: decides the order and every random transform. It must be the same on all ranks. By default 0 for a
            pipe, and drawn from torch's generator for a Dataset.
        processes: whether workers are processes. By default they are if they run a Dataset's code, and else threads.
        device: where batches are delivered.
        batch_transform: applied to each batch, on the device; for instance `T.MixUp`.
        on_error: for a sample that cannot be made: `"raise"`, `"replace"` it with another, or `"skip"` it.
        max_errors: bad samples allowed per epoch and rank; by default 100, or 5% of the epoch if that is more.
        weights: one per sample. Each epoch then draws `len(pipe)` samples with replacement.
        group_by: one value per sample. Each batch then holds samples of one value.
        steps_per_epoch: a fixed number of full batches per epoch.
        window: how many remote shards are mixed at a time.
        lanes: into how many parts remote shards are dealt; by default enough for each node to read its own.
        rank, world_size: by default from `torch.distributed`, or the variables of torchrun, mpirun or srun.
    """

    def __init__(
        self,
        pipe: object = None,
        batch_size: int | None = 1,
        shuffle: bool | None = False,
        sampler: Iterable[object] | None = None,
        batch_sampler: Iterable[object] | None = None,
        num_workers: int | None = None,
        collate_fn: Collate | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: torch.Generator | None = None,
        *,
        dataset: object = None,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seed: int | None = None,
        processes: bool | None = None,
        device: torch.device | str | int | None = None,
        batch_transform: Callable[..., object] | None = None,
        on_error: str = "raise",
        max_errors: int | None = None,
        weights: ArrayLike | None = None,
        group_by: Collection[object] | torch.Tensor | None = None,
        steps_per_epoch: int | None = None,
        window: int | None = None,
        lanes: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if (pipe is None) == (dataset is None):
            raise TypeError("a Loader needs one pipe or dataset, as its first argument")
        self._data = dataset if pipe is None else pipe
        as_dataloader = is_dataset(self._data)
        self._pipe = Pipe(node_for(self._data) if as_dataloader else self._data)
        if self._pipe._grouped:
            raise ValueError("the Loader makes the batches, after it has shuffled: take .batch() off the pipe")
        node = self._pipe._node
        self._options = OrderOptions(
            node,
            as_dataloader=as_dataloader,
            batch_size=batch_size,
            shuffle=shuffle,
            sampler=sampler,
            batch_sampler=batch_sampler,
            drop_last=drop_last,
            generator=generator,
            seed=seed,
            weights=weights,
            group_by=group_by,
            steps_per_epoch=steps_per_epoch,
            window=window,
            lanes=lanes,
        )
        self._epochs = Epochs(self._options, rank, world_size)
        workers = WorkerOptions(
            num_workers,
            processes,
            multiprocessing_context,
            worker_init_fn,
            timeout,
            prefetch_factor,
            persistent_workers,
        )
        delivery = DeviceOptions(device, batch_transform, pin_memory)
        self._collate_fn = default_collate if as_dataloader and collate_fn is None else collate_fn
        dataset = self._data if as_dataloader else None
        collate_fn = None if as_dataloader and collate_fn is default_collate else collate_fn
        self._engine = Engine(node, dataset, workers, delivery, collate_fn, on_error, max_errors)
        self._sampler, self._batch_sampler = sampler, batch_sampler
        join_discovery()

    # What code written for torch's DataLoader expects to find

    @property
    def dataset(self) -> Any:
        """The torch dataset that was given. Or else the pipe, in its map-style form if it is indexed."""
        is_torch = isinstance(self._data, Dataset | list) and not isinstance(self._data, Pipe)
        if is_torch or self._options.as_dataloader:
            return self._data
        return self._pipe.as_dataset() if self._pipe._node.indexed else self._pipe

    @property
    def sampler(self) -> Any:
        """The sampler that was given. Or else one that lists this rank's indices in the epoch, and has `set_epoch`."""
        return LoaderSampler(self) if self._sampler is None else self._sampler

    @property
    def batch_sampler(self) -> Any:
        """The batch sampler that was given. Or else torch's, around `sampler`."""
        given = self._batch_sampler
        return BatchSampler(self.sampler, self.batch_size, self.drop_last) if given is None else given

    @property
    def batch_size(self) -> int:
        """Samples per step on each rank. With a batch sampler that does not say, only a guess."""
        return self._options.batch_size

    @property
    def drop_last(self) -> bool:
        """Whether the samples that do not fill a last global batch are left out."""
        return self._options.drop_last

    @property
    def num_workers(self) -> int:
        """The number that was given, or else this rank's share of the cores."""
        return self._engine.count_workers()

    @property
    def collate_fn(self) -> Collate | None:
        """The function that was given. Or else `default_collate` for a Dataset, and None for a pipe."""
        return self._collate_fn

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            hint = ": pp.DataLoader has all of a DataLoader's attributes" if name in _ONLY_IN_DATALOADER else ""
            raise AttributeError(f"a Loader has no .{name}{hint}")

        def __setattr__(self, name: str, value: object) -> None:
            if name == "collate_fn" or name in _ONLY_IN_DATALOADER:
                raise AttributeError(f"a Loader's {name} cannot be set later: pass it in, or use pp.DataLoader")
            super().__setattr__(name, value)

        @property
        def __class__(self) -> type:
            """A framework's `isinstance(loader, DataLoader)` reads this, and is the only sign that it was given one."""
            if is_argument_of(self, "accelerate.accelerator", "prepare"):
                raise TypeError(
                    "accelerator.prepare does nothing to a pp.Loader, so accumulate would miss the epoch's end and "
                    "gather_for_metrics would go wrong. Use pp.DataLoader; or leave the Loader out of prepare, and "
                    "collect results with gather_object"
                )
            if any(is_argument_of(self, f"{it}.fabric", "setup_dataloaders") for it in _FABRICS):
                raise TypeError("Fabric sets up only a DataLoader: use pp.DataLoader, or the pp.Loader as it is")
            return type(self)

    def __len__(self) -> int:
        """The steps that this rank takes in a whole epoch."""
        return self._options.steps_per_epoch or self._epochs.plan(self.epoch).length

    # Epochs and checkpoints

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or that the next iteration starts."""
        return self._epochs.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next iteration's epoch. A position that was restored in that epoch is kept, even at its end."""
        self._epochs.set_epoch(whole_number("epoch", epoch, 0))

    def state_dict(self) -> State:
        """What has been handed out so far, as small JSON data."""
        return self._epochs.save()

    def load_state_dict(self, state: Mapping[str, object]) -> None:
        """Make the next iteration continue from a `state_dict`. One from other data or another seed is refused."""
        self._epochs.restore(state, calling_fit(self))

    def stats(self) -> dict[str, Any]:
        """Figures for the latest iteration on this rank. A `wait_share` near 1 means that loading is the limit."""
        return self._engine.stats.report()

    def explain(self) -> str:
        """The pipe's plan, and how this Loader runs it."""
        plan = explain(self._pipe._node, self._engine.plan)
        return "\n".join([plan, *self._engine.describe(self.batch_size), *self._epochs.latest_plan.describe()])

    def __iter__(self) -> Iterator[Any]:
        yield from self._epochs.iterate(self._engine.run, calling_fit(self))


class LoaderSampler(Sampler[int]):
    """`loader.sampler` where none was given: this rank's indices in the epoch, and `set_epoch`."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    @property
    def epoch(self) -> int:
        return self._loader.epoch

    def set_epoch(self, epoch: int) -> None:
        if (fit := calling_fit(self._loader)) is None:
            self._loader.set_epoch(epoch)
        else:
            self._loader._epochs.follow_lightning(fit)

    def __iter__(self) -> Iterator[int]:
        self._loader._pipe._node.samples("loader.sampler")
        self._loader._epochs.draw_seed()
        plan = self._loader._epochs.plan(self.epoch)
        assert isinstance(plan, IndexedPlan)
        yield from plan.indices()

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True
