"""Draws a sampler once for each pass over the data, with the same result on all ranks."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sized
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from pixelpipe.chunks.chunk import globals_restored, seed_globals
from pixelpipe.integrations.torch_samplers import SamplerInternals
from pixelpipe.loader.threads import workers_paused
from pixelpipe.order.keys import derive
from pixelpipe.sources.base import digest
from pixelpipe.types import Ints

_ENDLESS = 2**31  # a length from which a sampler is taken to have none
_MOST, _MOST_PER_SAMPLE = 5_000_000, 10  # indices from a sampler with no length, whichever is more


@dataclass(frozen=True)
class SamplerPass:
    """A sampler's indices for one pass. A batch sampler's batches lie between its `edges`."""

    indices: Ints
    edges: Ints | None

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.indices, self.edges)


class KeyedSampler(SamplerInternals):
    """A sampler of indices of `samples`, or with `batched`, of lists of them. Seed and pass decide its draws."""

    def __init__(self, sampler: Iterable[object], samples: Sized, batched: bool, shares_out: bool) -> None:
        self.name = type(sampler).__name__
        if not isinstance(sampler, Iterable) or isinstance(sampler, Iterator):
            raise TypeError(
                f"a sampler must give its indices again for each epoch, which a {self.name} cannot: "
                "pass a list or a torch.utils.data.Sampler, or use pp.DataLoader"
            )
        super().__init__(sampler, shares_out)
        self.batched, self._samples = batched, samples
        self.shared_seed: int | None = None  # used in place of the Loader's, where that may differ between ranks
        self._passes: dict[tuple[int, int], SamplerPass] = {}  # by seed and number
        self._next = 0  # the first pass that has not been drawn

    def sharing_out(self) -> KeyedSampler:
        """The same, for a Loader that shares a `DistributedSampler`'s order out by itself."""
        other = copy(self)
        other.shares_out, other.shared_seed, other._passes = True, None, {}
        return other

    @property
    def _size(self) -> int:
        return len(self._samples)

    @property
    def length(self) -> int | None:
        """How many indices or batches a pass has, if that is known without drawing."""
        if self.distributed:
            return self.kept(len(self.sampler.dataset))
        try:
            return len(self.sampler) if isinstance(self.sampler, Sized) and len(self.sampler) < _ENDLESS else None
        except (TypeError, NotImplementedError):
            return None

    def refresh(self) -> None:
        """Forgets what was drawn, where drawing again does no harm: the user may have changed its weights since."""
        if self.stateless:
            self._passes = {}

    def draw(self, seed: int, number: int) -> SamplerPass:
        """Pass `number`. A sampler that changes as it is drawn is first taken through the passes before it."""
        seed = seed if self.shared_seed is None else self.shared_seed
        while (seed, number) not in self._passes:
            now = number if self.stateless else min(self._next, number)
            before = None if now == number else self.contents()
            drawn = self._draw(derive(seed, now, "sampler"), now)
            self._passes = {which: it for which, it in self._passes.items() if which == (seed, now - 1)}
            self._passes[seed, now] = drawn
            self._next = number if now < number and before == self.contents() else now + 1
        return self._passes[seed, number]

    def _draw(self, key: int, number: int) -> SamplerPass:
        with ExitStack() as stack:
            if not self.stateless:
                stack.enter_context(workers_paused())
                stack.enter_context(_global_generators(key))
            stack.enter_context(self.set_up(key, number))
            items, edges = self._read()
        if items and (np.ndim(items[0]) or np.asarray(items[0]).dtype.kind not in "iu"):
            self._refuse(items[0])
        indices = np.fromiter(items, np.int64, len(items))
        if len(outside := indices[(indices < -self._size) | (indices >= self._size)]):
            raise IndexError(
                f"the sampler {self.name} gave index {outside[0]}, but there are {self._size} samples. "
                "If the dataset takes such indices, use pp.DataLoader"
            )
        return SamplerPass(indices % max(1, self._size), np.unique(edges) if self.batched else None)

    def _read(self) -> tuple[list[Any], list[int]]:
        """All that the sampler gives, flat, and where its batches end."""
        most = max(_MOST, _MOST_PER_SAMPLE * self._size, self.length or 0)
        items: list[Any] = []
        edges = [0]
        if self.batched:
            for batch in self.sampler:
                items.extend(batch if isinstance(batch, Iterable) else self._refuse(batch))
                edges.append(len(items))
                if max(len(items), len(edges) - 1) > most and self.length is None:
                    break
            else:
                return items, edges
        elif len(items := list(islice(self.sampler, most + 1))) <= most:
            return items, edges
        raise ValueError(
            f"the sampler {self.name} does not seem to end. A pass is drawn whole, so make it one pass over the data; "
            "for epochs of another length, pass steps_per_epoch. Or use pp.DataLoader, which draws as it goes"
        )

    def _refuse(self, item: object) -> NoReturn:
        raise TypeError(
            f"the sampler {self.name} gave {item!r:.60}. A sampler= must give whole numbers, "
            "and a batch_sampler= lists of them. pp.DataLoader passes any other index on to the dataset"
        )


@contextmanager
def _global_generators(key: int) -> Iterator[None]:
    """Seeds Python's, NumPy's and torch's, and afterwards leaves them as they were."""
    with globals_restored():
        seed_globals(key)
        yield
