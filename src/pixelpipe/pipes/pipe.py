"""`Pipe`: an immutable description of samples."""

from __future__ import annotations

import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset, Subset, get_worker_info

from pixelpipe.order.keys import Ints, derive
from pixelpipe.order.orders import make_order
from pixelpipe.pipes import choosing, iteration
from pixelpipe.pipes import plan as planner
from pixelpipe.pipes.choosing import whole_number
from pixelpipe.sources.base import Share, Source, Stream
from pixelpipe.sources.gather import Selected, digest
from pixelpipe.sources.objects import Items, source_of
from pixelpipe.sources.streams import Chained, Concatenated, Grouped, Part, Staged
from pixelpipe.stages.base import Fields, Filter, FlatMap, Map, Select, Stage, UserStage, run_stages
from pixelpipe.stages.decode import Decode, Decoder
from pixelpipe.stages.rename import Rename
from pixelpipe.stages.transform import Transform


class Pipe(IterableDataset[Any]):
    """A source and the stages after it. Each method returns a new pipe, and none reads more than it must.

    `data` is a sequence, a map-style dataset, a dict of equally long columns, something that can be iterated many
    times, or a function that returns an iterator. The first three are *indexed*, with `len(pipe)` and `pipe[i]`;
    the others are *streams*. `categories` are the names that labels count through.

    A Loader's threads call `__getitem__` side by side, and an iterable must give the same items on every rank.
    """

    def __init__(self, data: Any, *, categories: Sequence[str] | None = None) -> None:
        data = _unwrapped(data)
        if isinstance(data, Pipe):
            self.__dict__.update(data.__dict__)
        else:
            self._source: Source | Stream = source_of(data)
            self._stages: planner.Stages = ()
            self._fields: Fields = self._source.fields
            self._categories = self._source.categories
            self._places = 0  # how many children of a sample's key are taken by random stages
            self._calls = 0  # how many stages run the user's code
            self._grouped = False
        if categories is not None:
            self._categories = categories

    @property
    def categories(self) -> list[str] | None:
        """The class names that labels count through, if there are any."""
        return None if self._categories is None else list(self._categories)

    # Reading

    def __iter__(self) -> Iterator[Any]:
        worker = get_worker_info()
        share = Share(key=self._key()) if worker is None else Share(worker.id, worker.num_workers, self._key())
        samples = iteration.iterate(self._source, self._stages, share, resolved=True)
        return samples if worker is None else iteration.in_worker(samples)

    def __len__(self) -> int:
        return len(self._index("len()"))

    def __bool__(self) -> bool:
        return not self._indexed or len(self) > 0

    def __getitem__(self, index: int | slice) -> Any:
        source = self._index("pipe[i]")
        if isinstance(index, slice):
            chosen = range(len(source))[index]
            return self._on(Selected(source, chosen, f"subset({chosen})"))
        if not -len(source) <= operator.index(index) < len(source):
            raise IndexError(f"index {index} is outside a pipe of {len(source)} samples")
        with iteration.alone():
            chunk = source.read(np.array([operator.index(index) % len(source)]), np.array([self._key()]))
            return next(iteration.samples_of(run_stages(chunk, self._stages), source.describe()))

    def __repr__(self) -> str:
        return f"<Pipe {self._part.describe()}>"

    def as_dataset(self) -> Dataset[Any]:
        """The map-style view of an indexed pipe, for a stock DataLoader's `shuffle=True` and samplers."""
        self._index(".as_dataset()")
        return _MapStyle(self)

    def explain(self) -> str:
        """The plan as text: what is fused, and why the rest is not."""
        return planner.explain(self._source, self._stages, self._stream_cause)

    # From names to samples. These modules build on Pipe, so they are imported on use.

    def popen(
        self, *, storage_options: Mapping[str, Any] | None = None, headers: Mapping[str, str] | None = None
    ) -> Pipe:
        """Names to `(name, stream)` pairs. Nothing is opened until a stream is read."""
        from pixelpipe.sources.shards.urls import popen

        return popen(self, storage_options=storage_options, headers=headers)

    def filecache(self, dir: str | os.PathLike[str] | None = None, max_size: int | str | None = None) -> Pipe:
        """`(name, stream)` pairs to `(name, local stream)`, filling the cache as streams are first read."""
        from pixelpipe.sources.shards.urls import filecache

        return filecache(self, dir, max_size)

    def members(self, pattern: str = "*") -> Pipe:
        """Archives to the files in them that match, as `(name, stream)`. Indexed when the archives are local."""
        from pixelpipe.sources.shards.members import members

        return members(self, pattern)

    def webdataset(self, counts: Any = None) -> Pipe:
        """Tar shards to samples. Indexed when the shards are local, or their `counts` are known."""
        from pixelpipe.sources.shards.webdataset import webdataset

        return webdataset(self, counts)

    # One sample to one sample

    def decode(
        self, decoder: Decoder | Decode = "tensor", color: str | None = "auto", exif: bool = True, draft: bool = False
    ) -> Pipe:
        """Files to values. Images become uint8 tensors, PIL images (`"pil"`), or what `decoder(open file)` returns.

        `None` leaves bytes. `color` is `"RGB"`, `"L"`, `"RGBA"` or `None` (as stored); by default files become RGB and
        images that are arrays already stay as they are. `exif` turns images upright. `draft` lets a fused transform
        decode large JPEGs at a reduced scale, which changes pixels.
        """
        return self._then(
            decoder if isinstance(decoder, Decode) else Decode(decoder, color=color, exif=exif, draft=draft)
        )

    def transform(self, transform: Callable[..., Any]) -> Pipe:
        """Apply a transform to `image`, and move boxes, masks, segmentation and keypoints with it."""
        if not callable(transform):
            raise TypeError(f".transform takes one transform, not {transform!r}: join several with T.Compose([...])")
        return self._then(Transform([transform], self._places), draws=True)

    def map(self, fn: Callable[..., Any], field: str | None = None, rng: bool = False) -> Pipe:
        """Replace each sample, or one field of it, by `fn(value)`. With `rng`, by `fn(value, torch.Generator)`.

        The generator is keyed to the sample. A field's function runs only if the field is there and is kept.
        """
        return self._then(Map(fn, field, self._places if rng else None), draws=rng)

    def rename(self, **names: str) -> Pipe:
        """Rename fields: `image="jpg;png"` takes the first of those that a sample has."""
        return self._then(Rename(names))

    def select(self, *fields: str) -> Pipe:
        """Keep these fields, and `__key__`. The others are never decoded."""
        if not fields or not all(isinstance(field, str) for field in fields):
            raise TypeError(f'.select takes field names, as in .select("image", "label"), not {fields!r}')
        return self._on(planner.pruned(self._source, self._stages, fields))._then(Select(fields))

    # Choosing samples

    def filter(self, fn: Callable[[Any], Any], field: str | None = None) -> Pipe:
        """Keep the samples for which `fn(sample)`, or `fn(sample[field])`, is true. The result is a stream."""
        return self._then(Filter(fn, field))

    def flat_map(self, fn: Callable[[Any], Iterable[Any]]) -> Pipe:
        """Replace each sample by all that `fn(sample)` yields. The result is a stream."""
        return self._then(FlatMap(fn))

    def subset(self, which: Iterable[int] | Callable[[Any], Any]) -> Pipe:
        """The samples at these indices, under this boolean mask, or for which this predicate is true. Stays indexed.

        A predicate runs now, before any final transform, and only the fields that it looks at are decoded.
        """
        source = self._index(".subset()")
        chosen = (
            choosing.matching(source, self._stages, which) if callable(which) else choosing.indices(which, len(source))
        )
        return self._chosen(chosen, "subset")

    def split(self, fractions: Sequence[float], seed: int = 0) -> list[Pipe]:
        """Random parts that hold every sample once, each in its first order. Takes fractions of 1, or counts."""
        parts = choosing.split(len(self._index(".split()")), fractions, whole_number("seed", seed, -math.inf))
        return [self._chosen(part, "split") for part in parts]

    def shuffle(self, seed: int = 0) -> Pipe:
        """One fixed order; `Loader(shuffle=True)` gives a new one each epoch. Remote shards go by blocks."""
        seed = whole_number("seed", seed, -math.inf)
        source = self._source
        if isinstance(source, Stream):
            return self._on(Chained([Part(source)], source.cause, seed))
        order = make_order(len(source), derive(seed, "shuffle"), sizes=source.shard_sizes)
        return self._on(Selected(source, order, f"shuffle({seed})"))

    def take(self, n: int) -> Pipe:
        """The first `n` samples, or all if there are fewer."""
        n = whole_number("n", n, 0)
        if self._indexed:
            return self._on(Selected(self._samples, range(min(n, len(self))), f"take({n})"))
        # Stages after the last filter stay outside, so that they run only on what is taken.
        cut = self._one_to_one_from
        return self._on(self._items(Part(self._source, self._stages[:cut]).prefix, "take", n), self._stages[cut:])

    def batch(self, n: int) -> Pipe:
        """Lists of `n` consecutive samples; the last may be shorter. For tensors, use a Loader."""
        n = whole_number("n", n, 1)
        pipe = self._on(Grouped(self._staged, n) if self._indexed else self._items(self._part.groups, "batch", n), ())
        pipe._fields, pipe._grouped = None, True
        return pipe

    def __add__(self, other: Dataset[Any]) -> Pipe:  # type: ignore[override]
        """This pipe's samples, then the other's. It has categories if both have the same."""
        tail = Pipe(other)
        cause = self._stream_cause or tail._stream_cause
        source = (
            Concatenated([self._staged, tail._staged]) if cause is None else Chained([self._part, tail._part], cause)
        )
        pipe = self._on(source, ())
        pipe._fields = None if self._fields is None or tail._fields is None else self._fields | tail._fields
        pipe._categories = self._categories if self.categories == tail.categories else None
        pipe._places, pipe._calls = max(self._places, tail._places), max(self._calls, tail._calls)
        return pipe

    # Internals

    @property
    def _stream_cause(self) -> str | None:
        if isinstance(self._source, Stream):
            return self._source.cause
        return next((stage.text for stage in self._stages if not stage.one_to_one), None)

    @property
    def _indexed(self) -> bool:
        return self._stream_cause is None

    @property
    def _one_to_one_from(self) -> int:
        return max((place + 1 for place, stage in enumerate(self._stages) if not stage.one_to_one), default=0)

    @property
    def _part(self) -> Part:
        return Part(self._source, self._stages)

    @property
    def _staged(self) -> Staged:
        return Staged(self._samples, self._stages)

    @property
    def _samples(self) -> Source:
        return self._index("this")

    def _index(self, use: str) -> Source:
        if isinstance(self._source, Source) and self._indexed:
            return self._source
        hint = "; .subset chooses samples and stays indexed" if isinstance(self._source, Source) else ""
        raise TypeError(f"{use} needs an indexed pipe, but this one is a stream, because of {self._stream_cause}{hint}")

    def _raw(self) -> Iterator[Any]:
        """The samples with their deferred values unresolved."""
        return iteration.iterate(self._source, self._stages, Share(key=self._key()), resolved=False)

    def _key(self) -> int:
        return int(torch.randint(2**63 - 1, (), device="cpu")) if self._places else 0

    def _on(self, source: Source | Stream, stages: planner.Stages | None = None) -> Pipe:
        pipe = copy(self)
        pipe._source = source
        pipe._stages = self._stages if stages is None else stages
        return pipe

    def _then(self, stage: Stage, draws: bool = False) -> Pipe:
        if isinstance(stage, UserStage | Transform):
            stage.number = self._calls + 1
        pipe = self._on(self._source, planner.append(self._stages, stage))
        pipe._calls = max(self._calls, stage.number)
        pipe._fields = stage.fields_after(self._fields)
        pipe._places += draws
        pipe._grouped &= isinstance(stage, Filter)
        return pipe

    def _chosen(self, indices: Ints, verb: str) -> Pipe:
        return self._on(Selected(self._samples, indices, f"{verb}({len(indices)} samples)"))

    def _items(self, start: Callable[[int, int], Iterator[Any]], verb: str, n: int) -> Items:
        name, fingerprint = f"{self._part.describe()}.{verb}({n})", digest(self._source.fingerprint(), verb, n)
        return Items(partial(start, n), name, fingerprint, self._stream_cause or "")


def _unwrapped(data: Any) -> Any:
    """The pipe inside `as_dataset()` or torch's `random_split`, which would otherwise be neither fused nor keyed."""
    if type(data) is Subset and isinstance(inner := _unwrapped(data.dataset), Pipe):
        return inner.subset(data.indices)
    return data._pipe if isinstance(data, _MapStyle) else data


class _MapStyle(Dataset[Any]):
    def __init__(self, pipe: Pipe) -> None:
        self._pipe = pipe
        self.categories = pipe.categories

    def __len__(self) -> int:
        return len(self._pipe)

    def __getitem__(self, index: int) -> Any:
        return self._pipe[index]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """A DataLoader's whole batch, in one native call."""
        source, keys = self._pipe._staged, np.arange(len(indices))
        with iteration.alone():
            chunk = source.read(
                choosing.indices(indices, len(source)), iteration.block_keys(Share(key=self._pipe._key()), 0, keys)
            )
            return list(iteration.samples_of(chunk, source.inner.describe()))
