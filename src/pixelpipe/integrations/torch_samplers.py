"""Reads and sets a sampler's attributes, since torch's interface is only `__iter__`. Checked on torch 2.14.1."""

from __future__ import annotations

import random
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils import data

from pixelpipe.order.keys import derive

_TORCH = (data.SequentialSampler, data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)
# These are known neither to change as they are drawn, nor to use a global generator once they have their own.
_STATELESS = (*_TORCH, list, tuple, range, np.ndarray, torch.Tensor)


class _SeenEpoch(int):
    """Stands for a sampler's `epoch`. `set_epoch` tells nobody, so only this shows a call that repeats the number."""

    def __reduce__(self) -> tuple[object, ...]:
        return int, (int(self),)


class SamplerInternals:
    """What a sampler's attributes say of it, and of the samplers that it wraps."""

    def __init__(self, sampler: Any, shares_out: bool) -> None:
        self.sampler = sampler
        self._layers = _layers(sampler)
        self._is_distributed = getattr(type(sampler), "__iter__", None) is data.DistributedSampler.__iter__
        self.stateless = self._is_distributed or type(sampler) in _STATELESS
        self.ranks = next(filter(None, map(_ranks_of, self._layers)), None)
        self.shares_out = shares_out
        self._seen: int | None = None
        if self.new_epoch() != 0:
            self._seen = None  # only 0 may be a sampler's default

    @property
    def distributed(self) -> bool:
        """Whether the Loader takes a `DistributedSampler`'s order for all ranks, and shares it out unpadded."""
        return self._is_distributed and self.shares_out

    @property
    def shards_itself(self) -> bool:
        return self.ranks is not None and self.ranks[1] > 1 and not self.distributed

    def kept(self, size: int) -> int:
        """How many are used of a pass of this size."""
        return size - size % self.sampler.num_replicas if self.distributed and self.sampler.drop_last else size

    def new_epoch(self) -> int | None:
        """The epoch that the sampler's own `set_epoch` was given, if it has been called since this last was."""
        for layer in self._layers:
            if hasattr(layer, "set_epoch") and isinstance(_fields(layer).get("epoch"), int | np.integer):
                if layer.epoch is self._seen:
                    return None
                self._seen = layer.epoch = layer.epoch if type(layer.epoch) is _SeenEpoch else _SeenEpoch(layer.epoch)
                return int(layer.epoch)
        return None

    @contextmanager
    def set_up(self, key: int, epoch: int) -> Iterator[None]:
        """Inside, it is in this epoch, has generators made from `key`, and if `distributed`, gives all ranks' share."""
        with ExitStack() as stack:

            def override(layer: object, values: dict[str, object]) -> None:
                for name, value in values.items():
                    stack.callback(setattr, layer, name, getattr(layer, name))
                    setattr(layer, name, value)

            for place, layer in enumerate(self._layers):
                override(layer, _keyed_generators(layer, derive(key, place)))
                if hasattr(layer, "set_epoch") and "epoch" in _fields(layer):
                    override(layer, {"epoch": epoch})
            for layer in self._layers:
                if hasattr(layer, "set_epoch"):
                    layer.set_epoch(epoch)
            if self.distributed:
                size = len(self.sampler.dataset)
                override(self.sampler, {"num_replicas": 1, "rank": 0, "num_samples": size, "total_size": size})
            yield

    def contents(self) -> object:
        """The numbers that it holds, to tell whether drawing changes it."""
        return [_numbers_in(_fields(layer), depth=3) for layer in self._layers]


def _fields(sampler: object) -> dict[str, Any]:
    return getattr(sampler, "__dict__", {})


def _layers(sampler: object) -> list[Any]:
    """The sampler, and those that it wraps, outermost first."""
    found, waiting = {}, deque([sampler])
    while waiting:
        if id(layer := waiting.popleft()) not in found:
            found[id(layer)] = layer
            for name, inner in _fields(layer).items():
                if isinstance(inner, data.Sampler) or (name.endswith("sampler") and isinstance(inner, Iterable)):
                    waiting.append(inner)
    return list(found.values())


def _ranks_of(sampler: object) -> tuple[int, int] | None:
    """The rank and the number of ranks of a sampler that gives only one rank's share."""

    def first(*names: str) -> int:
        values = (getattr(sampler, prefix + name, None) for name in names for prefix in ("", "_"))
        return next((value for value in values if isinstance(value, int)), -1)

    rank, world = first("rank", "global_rank", "process_index"), first("num_replicas", "world_size", "num_processes")
    return (rank, world) if 0 <= rank < world else None


def _keyed_generators(sampler: object, key: int) -> dict[str, object]:
    """One of the same kind for each generator that the sampler holds, since ranks may have seeded theirs apart."""
    found: dict[str, object] = {}
    for name, value in _fields(sampler).items():
        seed = derive(key, name) % 2**63
        if isinstance(value, torch.Generator) or (name == "generator" and isinstance(sampler, _TORCH)):
            found[name] = torch.Generator("cpu" if value is None else value.device).manual_seed(seed)
        elif isinstance(value, np.random.Generator):
            found[name] = np.random.default_rng(seed)
        elif type(value) in (np.random.RandomState, random.Random):
            found[name] = type(value)(seed % 2**32)
    return found


def _numbers_in(value: object, depth: int) -> object:
    if isinstance(value, torch.Tensor | np.ndarray):
        return hash(np.asarray(value.cpu() if isinstance(value, torch.Tensor) else value).tobytes())
    if depth and isinstance(value, dict | list | tuple):
        return [_numbers_in(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value)]
    return value if isinstance(value, int | float | np.number) else None
