"""torch's samplers, drawn once for each pass over the data, and alike on all ranks."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np
import torch
from torch.utils import data

from pixelpipe.loader.threads import workers_paused
from pixelpipe.order.keys import Ints, derive
from pixelpipe.sources.base import digest

_TORCH = (data.SequentialSampler, data.RandomSampler, data.SubsetRandomSampler, data.WeightedRandomSampler)
_ENDLESS = 2**31  # a length from which a sampler is taken to have none
_MOST, _MOST_PER_SAMPLE = 5_000_000, 10  # indices from a sampler with no length, whichever is more


@dataclass(frozen=True)
class Draw:
    """A sampler's indices for one pass. A batch sampler's batches lie between its `edges`."""

    indices: Ints
    edges: Ints | None

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.indices, self.edges)


class _Noticed(int):
    """Stands for a sampler's `epoch`, so that a later `set_epoch` shows even if it gives the same number."""

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


class Sampling:
    """A sampler of indices below `size`, or with `batched`, of lists of them."""

    def __init__(self, sampler: Any, size: int, batched: bool) -> None:
        if not isinstance(sampler, Iterable) or isinstance(sampler, Iterator):
            raise TypeError(
                f"a sampler must give its indices again for each epoch, which a {type(sampler).__name__} cannot: "
                "pass a list, or a torch.utils.data.Sampler"
            )
        self.sampler: Any = sampler
        self.batched, self._size = batched, size
        self._layers = list(_layers(sampler))
        # This one's order is known for all ranks together, so the Loader shares it out, and needs no padding.
        self._distributed = getattr(type(sampler), "__iter__", None) is data.DistributedSampler.__iter__
        self._plain = self._distributed or type(sampler) in (*_TORCH, list, tuple, range, np.ndarray, torch.Tensor)
        self.ranks = next(filter(None, map(_ranks_of, self._layers)), None)
        self.shards_itself = self.ranks is not None and self.ranks[1] > 1 and not self._distributed
        self._draws: dict[tuple[int, int], Draw] = {}
        self._next = 0  # the first pass that has not been drawn
        self._noticed: Any = None
        if self.epoch_set() != 0:
            self._noticed = None  # only 0 may be a sampler's default

    @property
    def name(self) -> str:
        return type(self.sampler).__name__

    @property
    def length(self) -> int | None:
        """How many indices or batches a pass has, if that is known without drawing."""
        if self._distributed:
            return self.kept(len(self.sampler.dataset))
        try:
            return len(self.sampler) if isinstance(self.sampler, Sized) and len(self.sampler) < _ENDLESS else None
        except (TypeError, NotImplementedError):
            return None

    def kept(self, size: int) -> int:
        """How many are used of a pass of this size."""
        return size - size % self.sampler.num_replicas if self._distributed and self.sampler.drop_last else size

    def epoch_set(self) -> int | None:
        """The epoch that the sampler's own `set_epoch` was given, if it has been called since this last was."""
        for layer in self._layers:
            if hasattr(layer, "set_epoch") and isinstance(_fields(layer).get("epoch"), int | np.integer):
                if layer.epoch is self._noticed:
                    return None
                self._noticed = layer.epoch = layer.epoch if type(layer.epoch) is _Noticed else _Noticed(layer.epoch)
                return int(layer.epoch)
        return None

    def refresh(self) -> None:
        """Forget what was drawn, where drawing again does no harm: the user may have changed its weights since."""
        if self._plain:
            self._draws = {}

    def draw(self, seed: int, number: int) -> Draw:
        """Pass `number`. A sampler that changes as it is drawn is first taken through the passes before it."""
        while (seed, number) not in self._draws:
            now = number if self._plain else min(self._next, number)
            before = None if now == number else _contents(self._layers)
            drawn = self._draw(derive(seed, now, "sampler"), now)
            self._draws = {which: it for which, it in self._draws.items() if which == (seed, now - 1)}
            self._draws[seed, now] = drawn
            self._next = number if now < number and before == _contents(self._layers) else now + 1
        return self._draws[seed, number]

    def _draw(self, key: int, number: int) -> Draw:
        with ExitStack() as stack:
            if not self._plain:
                stack.enter_context(workers_paused())
                stack.enter_context(_global_generators(key))
            for place, layer in enumerate(self._layers):
                stack.enter_context(_attributes(layer, _keyed_generators(layer, derive(key, place))))
                if hasattr(layer, "set_epoch"):
                    stack.enter_context(_attributes(layer, {"epoch": number} if "epoch" in _fields(layer) else {}))
            for layer in self._layers:
                if hasattr(layer, "set_epoch"):
                    layer.set_epoch(number)
            if self._distributed:
                size = len(self.sampler.dataset)
                whole = {"num_replicas": 1, "rank": 0, "num_samples": size, "total_size": size}
                stack.enter_context(_attributes(self.sampler, whole))
            return self._checked(self._items())

    def _items(self) -> list[Any]:
        most = max(_MOST, _MOST_PER_SAMPLE * self._size, self.length or 0)
        items: list[Any] = []
        if self.batched:
            for batch in self.sampler:
                items.append(list(batch) if isinstance(batch, Iterable) else self._refuse(batch))
                if (most := most - max(1, len(items[-1]))) < 0 and self.length is None:
                    break
            else:
                return items
        elif len(items := list(islice(self.sampler, most + 1))) <= most:
            return items
        raise ValueError(
            f"the sampler {self.name} does not seem to end. A pass is drawn whole, so make it one pass over the data; "
            "for epochs of another length, pass steps_per_epoch"
        )

    def _checked(self, items: list[Any]) -> Draw:
        flat = list(chain.from_iterable(items)) if self.batched else items
        if flat and (np.ndim(flat[0]) or np.asarray(flat[0]).dtype.kind not in "iu"):
            self._refuse(flat[0])
        indices = np.fromiter(flat, np.int64, len(flat))
        if len(outside := indices[(indices < -self._size) | (indices >= self._size)]):
            raise IndexError(f"the sampler {self.name} gave index {outside[0]}, but there are {self._size} samples")
        edges = np.unique(np.cumsum([0, *map(len, items)])) if self.batched else None
        return Draw(indices % max(1, self._size), edges)

    def _refuse(self, item: Any) -> Any:
        raise TypeError(
            f"the sampler {self.name} gave {item!r:.60}. A sampler= must give whole numbers, "
            "and a batch_sampler= lists of them"
        )


def _fields(sampler: Any) -> dict[str, Any]:
    return getattr(sampler, "__dict__", {})


def _layers(sampler: Any) -> Iterator[Any]:
    """The sampler, and those that it wraps."""
    found = [sampler]
    for layer in found:
        yield layer
        for name, inner in _fields(layer).items():
            wrapped = isinstance(inner, data.Sampler) or (name.endswith("sampler") and isinstance(inner, Iterable))
            if wrapped and not any(inner is other for other in found):
                found.append(inner)


def _ranks_of(sampler: Any) -> tuple[int, int] | None:
    """The rank and the number of ranks of a sampler that gives only one rank's share."""

    def first(*names: str) -> int:
        values = (getattr(sampler, prefix + name, None) for name in names for prefix in ("", "_"))
        return next((value for value in values if isinstance(value, int)), -1)

    rank, world = first("rank", "global_rank", "process_index"), first("num_replicas", "world_size", "num_processes")
    return (rank, world) if 0 <= rank < world else None


def _keyed_generators(sampler: Any, key: int) -> dict[str, Any]:
    """One of the same kind for each generator that the sampler holds, since ranks may have seeded theirs apart."""
    found: dict[str, Any] = {}
    for name, value in _fields(sampler).items():
        seed = derive(key, name) % 2**63
        if isinstance(value, torch.Generator) or (name == "generator" and isinstance(sampler, _TORCH)):
            found[name] = torch.Generator("cpu" if value is None else value.device).manual_seed(seed)
        elif isinstance(value, np.random.Generator):
            found[name] = np.random.default_rng(seed)
        elif type(value) in (np.random.RandomState, random.Random):
            found[name] = type(value)(seed % 2**32)
    return found


@contextmanager
def _attributes(sampler: Any, values: dict[str, Any]) -> Iterator[None]:
    before = {name: getattr(sampler, name) for name in values}
    try:
        for name, value in values.items():
            setattr(sampler, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(sampler, name, value)


@contextmanager
def _global_generators(key: int) -> Iterator[None]:
    """Seeds Python's, NumPy's and torch's, and afterwards leaves them as they were."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        random.seed(key)
        np.random.seed(key % 2**32)
        torch.default_generator.manual_seed(key)
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


def _contents(layers: list[Any]) -> object:
    """What the samplers hold in plain values, to tell whether drawing changes them."""

    def plain(value: Any, depth: int) -> object:
        if isinstance(value, torch.Tensor | np.ndarray):
            return digest(np.ascontiguousarray(value.cpu() if isinstance(value, torch.Tensor) else value).tobytes())
        if depth and isinstance(value, dict | list | tuple):
            return [plain(item, depth - 1) for item in (value.values() if isinstance(value, dict) else value)]
        return value if isinstance(value, int | float | np.number) else None

    return [plain(_fields(layer), 3) for layer in layers]


class OwnSampler(data.Sampler[int]):
    """`loader.sampler` where none was given: this rank's indices in the epoch, and `set_epoch`."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    @property
    def epoch(self) -> int:
        return int(self._loader.epoch)

    def set_epoch(self, epoch: int) -> None:
        self._loader._sampler_told(epoch)

    def __iter__(self) -> Iterator[int]:
        yield from self._loader._indices()

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True
