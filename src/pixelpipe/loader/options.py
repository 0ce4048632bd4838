"""The Loader's arguments, checked against each other and against the pipe."""

from __future__ import annotations

import math
import multiprocessing
from collections.abc import Callable, Collection, Iterable, Sized
from copy import copy
from functools import cached_property
from multiprocessing.context import BaseContext

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch.utils.data import BatchSampler

from pixelpipe.loader.rank_store import next_name
from pixelpipe.loader.samplers import KeyedSampler
from pixelpipe.loader.topology import default_workers
from pixelpipe.pipes.subset import whole_number
from pixelpipe.sources.base import digest
from pixelpipe.sources.node import Node
from pixelpipe.sources.shard_order import is_scattered
from pixelpipe.types import Floats, Ints

_USUAL_BATCH = 32  # for planning, where a batch sampler does not say


class OrderOptions:
    """The arguments that decide which samples are in which batch, and what is worked out from them once.

    With `as_dataloader`, the data is a torch Dataset: ranks take what their samplers say, and torch's seed counts.
    """

    def __init__(
        self,
        node: Node,
        *,
        as_dataloader: bool,
        batch_size: int | None,
        shuffle: bool | None,
        sampler: Iterable[object] | None,
        batch_sampler: Iterable[object] | None,
        drop_last: bool,
        generator: torch.Generator | None,
        seed: int | None,
        weights: ArrayLike | None,
        group_by: Collection[object] | torch.Tensor | None,
        steps_per_epoch: int | None,
        window: int | None,
        lanes: int | None,
    ) -> None:
        ordering = {"sampler": sampler is not None, "shuffle": bool(shuffle), "weights": weights is not None}
        batching = {"batch_size": batch_size not in (1, None), "drop_last": drop_last, "group_by": group_by is not None}
        if sampler is not None:
            _refuse_beside("sampler", "order", ordering)
        if batch_sampler is not None:
            _refuse_beside("batch_sampler", "batches", ordering | batching)
            batch_size = getattr(batch_sampler, "batch_size", None)
            if type(batch_sampler) is BatchSampler:
                sampler, drop_last, batch_sampler = batch_sampler.sampler, batch_sampler.drop_last, None
            else:
                _refuse_beside("batch_sampler", "batches", {"steps_per_epoch": steps_per_epoch is not None})
                batch_size = batch_size if type(batch_size) is int and batch_size > 0 else _USUAL_BATCH
        if batch_size is None:
            raise ValueError(
                "batch_size=None is not supported, since a Loader always makes batches: for single samples iterate "
                "over the pipe, and for batches of your own choosing pass batch_sampler=. For a dataset that makes its "
                "own batches, use pp.DataLoader"
            )
        self.steps_per_epoch = optional_number("steps_per_epoch", steps_per_epoch, 1)
        if steps_per_epoch and node.indexed and not len(node):
            raise ValueError(f"{node.source.info.name} is empty, so it cannot fill steps_per_epoch steps")
        self.sampler = None
        if sampler is not None:
            self.sampler = KeyedSampler(sampler, node.samples("sampler="), False, not as_dataloader)
        if batch_sampler is not None:
            self.sampler = KeyedSampler(batch_sampler, node.samples("batch_sampler="), True, not as_dataloader)
        self.as_dataloader = as_dataloader
        self.node = node
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.shuffle = bool(shuffle) or weights is not None
        self.drop_last = bool(drop_last)
        self.bounds = None if weights is None else _running_total(weights, len(node.samples("weights=")))
        self.groups = None if group_by is None else _group_numbers(group_by, len(node.samples("group_by=")))
        self.seed = 0 if seed is None else whole_number("seed", seed, -math.inf)
        self.draws_seed = as_dataloader and seed is None and generator is None
        if as_dataloader and self.sampler is not None and self.presharded:
            self.sampler.shared_seed = self.seed
        self.generator_seed = None if generator is None or seed else generator.initial_seed()
        self.window = optional_number("window", window, 1)
        self.lanes = optional_number("lanes", lanes, 1)

    @property
    def presharded(self) -> bool:
        """Whether the order is this rank's alone."""
        return self.sampler is not None and self.sampler.shards_itself

    def sharing_out(self) -> OrderOptions:
        """The same, with the samples shared among the ranks as a pipe's are."""
        other = copy(self)
        other.as_dataloader, other.sampler = False, self.sampler and self.sampler.sharing_out()
        return other

    @cached_property
    def fingerprints(self) -> dict[str, str | None]:
        data = self.node.fingerprint()
        return {
            "data": digest(data, *self.node.filter_names) if self.node.filter_names else data,
            "weights": None if self.bounds is None else digest(self.bounds),
            "sampler": None if self.sampler is None else self.sampler.name,
            "groups": None if self.groups is None else digest(self.groups),
        }

    @cached_property
    def shared_name(self) -> str:
        """The Loader's name in the `RankStore`, which is the same on all ranks."""
        return next_name(digest(self.fingerprints, self.seed, self.shuffle, self.batch_size, self.steps_per_epoch))

    @cached_property
    def scattered(self) -> bool:
        return is_scattered(self.node.source)


class WorkerOptions:
    """The arguments about the workers."""

    def __init__(
        self,
        count: int | None,
        processes: bool | None,
        context: BaseContext | str | None,
        init_fn: Callable[[int], object] | None,
        timeout: float,
        prefetch: int | None,
        persistent: bool,
    ) -> None:
        methods = multiprocessing.get_all_start_methods()
        if not isinstance(timeout, int | float) or not timeout >= 0:
            raise ValueError(f"timeout must be a number of seconds, or 0 for no limit, not {timeout!r}")
        if not (context is None or isinstance(context, BaseContext) or context in methods):
            raise ValueError(f"multiprocessing_context must be a context or one of {methods}, not {context!r}")
        if not (init_fn is None or callable(init_fn)):
            raise TypeError(f"worker_init_fn must be a function of the worker's number, not {init_fn!r}")
        self.given = optional_number("num_workers", count, 0)
        self.processes, self.persistent = processes, persistent
        self.start_method = context.get_start_method() if isinstance(context, BaseContext) else context
        self.init_fn = init_fn
        self.timeout = float(timeout) or None
        self.prefetch = optional_number("prefetch_factor", prefetch, 1) or 0
        if init_fn is not None and count != 0 and processes is not None and not processes:
            raise ValueError(
                "worker_init_fn prepares a worker process, and threads cannot call it: leave out processes"
            )

    def count(self) -> int:
        return default_workers() if self.given is None else self.given


def optional_number(name: str, value: int | None, least: int) -> int | None:
    return None if value is None else whole_number(name, value, least)


def _refuse_beside(name: str, chosen: str, given: dict[str, bool]) -> None:
    if others := [other for other, is_given in given.items() if is_given and other != name]:
        raise ValueError(f"{name} chooses the {chosen} by itself, so leave out {' and '.join(others)}")


def _running_total(weights: ArrayLike, size: int) -> Floats:
    values = np.asarray(weights, np.float64)
    if values.shape != (size,):
        raise ValueError(
            f"weights needs one number for each of the {size} samples, but its shape is {values.shape}; "
            "from a weight per class, make them with class_weights[labels]"
        )
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ValueError("weights must be finite, not negative, and not all zero")
    return np.concatenate([[0.0], np.cumsum(values / values.max())])


def _group_numbers(values: Collection[object] | torch.Tensor, size: int) -> Ints:
    """Each sample's group. Groups are numbered in the order of their first samples."""
    found = len(values) if isinstance(values, Sized) and not isinstance(values, str) else f"{values!r:.60}"
    if found != size:
        raise ValueError(
            f"group_by needs one value for each of the {size} samples, not {found}: "
            'for instance pipe.column("label"), or crop.buckets(pipe.sizes())'
        )
    values = values.cpu().numpy() if isinstance(values, torch.Tensor) else values
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufUS":
        _, firsts, groups = np.unique(values, True, True, axis=0 if values.ndim > 1 else None)
        return np.argsort(np.argsort(firsts))[groups.reshape(-1)]
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(_hashable(value), len(numbers)) for value in values], np.int64)


def _hashable(value: object) -> object:
    value = value.tolist() if isinstance(value, torch.Tensor | np.ndarray) else value
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    return None if value != value else value  # no NaN equals another
