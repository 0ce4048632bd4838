"""The Loader's arguments that choose samples and batches, checked against each other and against the pipe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.utils.data import BatchSampler

from pixelpipe.loader.samplers import Sampling
from pixelpipe.order.keys import Ints
from pixelpipe.order.orders import Floats
from pixelpipe.pipes.subset import whole_number
from pixelpipe.sources.node import Node

_USUAL_BATCH = 32  # for planning, where a batch sampler does not say


@dataclass(frozen=True, eq=False)
class Choice:
    batch_size: int
    shuffle: bool
    drop_last: bool
    steps_per_epoch: int | None
    bounds: Floats | None  # the running total of the weights
    sampling: Sampling | None
    groups: Ints | None  # each sample's, numbered in the order of their first samples


def choose(
    node: Node,
    *,
    batch_size: int | None,
    shuffle: bool | None,
    drop_last: bool,
    steps_per_epoch: int | None,
    weights: Any,
    sampler: Any,
    batch_sampler: Any,
    group_by: Any,
) -> Choice:
    orders = {"sampler": sampler is not None, "shuffle": bool(shuffle), "weights": weights is not None}
    if sampler is not None:
        _refuse_beside("sampler", "chooses the order", orders)
    if batch_sampler is not None:
        batching = {"batch_size": batch_size not in (1, None), "drop_last": drop_last, "group_by": group_by is not None}
        _refuse_beside("batch_sampler", "chooses the batches", orders | batching)
        batch_size = getattr(batch_sampler, "batch_size", None)
        if type(batch_sampler) is BatchSampler:
            sampler, drop_last, batch_sampler = batch_sampler.sampler, batch_sampler.drop_last, None
        else:
            _refuse_beside("batch_sampler", "chooses the batches", {"steps_per_epoch": steps_per_epoch is not None})
            batch_size = batch_size if type(batch_size) is int and batch_size > 0 else _USUAL_BATCH
    if batch_size is None:
        raise ValueError(
            "batch_size=None is not supported, since a Loader always makes batches: for single samples iterate over "
            "the pipe, and for batches of your own choosing pass batch_sampler="
        )
    if optional("steps_per_epoch", steps_per_epoch, 1) and node.indexed and not len(node):
        raise ValueError(f"{node.source.info.name} is empty, so it cannot fill steps_per_epoch steps")
    sampling = None
    if sampler is not None:
        sampling = Sampling(sampler, len(node.samples("sampler=")), batched=False)
    elif batch_sampler is not None:
        sampling = Sampling(batch_sampler, len(node.samples("batch_sampler=")), batched=True)
    return Choice(
        whole_number("batch_size", batch_size, 1),
        bool(shuffle) or weights is not None,
        bool(drop_last),
        optional("steps_per_epoch", steps_per_epoch, 1),
        None if weights is None else _running_total(weights, len(node.samples("weights="))),
        sampling,
        None if group_by is None else _numbered(group_by, len(node.samples("group_by="))),
    )


def optional(name: str, value: int | None, least: int) -> int | None:
    return None if value is None else whole_number(name, value, least)


def _refuse_beside(name: str, reason: str, given: dict[str, bool]) -> None:
    if others := [other for other, is_given in given.items() if is_given and other != name]:
        raise ValueError(f"{name} {reason} by itself, so leave out {' and '.join(others)}")


def _running_total(weights: Sequence[float] | Any, size: int) -> Floats:
    values = np.asarray(weights, np.float64)
    if values.shape != (size,):
        raise ValueError(
            f"weights needs one number for each of the {size} samples, but its shape is {values.shape}; "
            "from a weight per class, make them with class_weights[labels]"
        )
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise ValueError("weights must be finite, not negative, and not all zero")
    return np.concatenate([[0.0], np.cumsum(values / values.max())])


def _numbered(values: Any, size: int) -> Ints:
    if isinstance(values, str) or not hasattr(values, "__len__") or len(values) != size:
        found = f"{values!r:.60}" if isinstance(values, str) or not hasattr(values, "__len__") else len(values)
        raise ValueError(
            f"group_by needs one value for each of the {size} samples, not {found}: "
            'for instance pipe.column("label"), or crop.buckets(pipe.sizes())'
        )
    values = values.cpu().numpy() if isinstance(values, torch.Tensor) else values
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufUS":
        _, firsts, groups = np.unique(values, True, True, axis=0 if values.ndim > 1 else None)
        return np.argsort(np.argsort(firsts))[groups.reshape(-1)]
    numbers: dict[Any, int] = {}
    return np.array([numbers.setdefault(_by_value(value), len(numbers)) for value in values], np.int64)


def _by_value(value: Any) -> Any:
    value = value.tolist() if isinstance(value, torch.Tensor | np.ndarray) else value
    if isinstance(value, list | tuple):
        return tuple(map(_by_value, value))
    return None if value != value else value  # no NaN equals another
