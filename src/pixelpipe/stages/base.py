"""Stages: what is done to a chunk after it is read."""

from __future__ import annotations

import difflib
import time
import uuid
import weakref
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from pixelpipe.chunks import columns as cols
from pixelpipe.chunks.buffers import Destination
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import MISSING, WHOLE, ArrayColumn
from pixelpipe.chunks.values import Computed, resolve, resolve_sample, view
from pixelpipe.order.keys import Ints, fold

Fields = frozenset[str] | None


class Stage(ABC):
    """An immutable step of a pipe. `text` is how the user wrote it."""

    one_to_one: ClassVar[bool] = True
    number = 0  # among the pipe's stages that run the user's code, each of which needs its own global seed
    # Every stage in this process, so that a chunk can travel to a worker process without the functions it refers to.
    known: ClassVar[weakref.WeakValueDictionary[str, Stage]] = weakref.WeakValueDictionary()

    def __init__(self, text: str) -> None:
        self.text = text
        self.identity = uuid.uuid4().hex
        self.known[self.identity] = self

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if self.identity in self.known:  # a copy, beside its original
            self.identity = uuid.uuid4().hex
        self.known[self.identity] = self

    @abstractmethod
    def run(self, chunk: Chunk, destination: Destination) -> None:
        """Change the chunk in place."""

    def fields_after(self, fields: Fields) -> Fields:
        """The fields that samples may have afterwards, or None if that is not known. Refuses what cannot work."""
        return fields

    @property
    def reads_image(self) -> bool:
        """Whether it needs the image's pixels."""
        return False


def run_stages(chunk: Chunk, stages: Sequence[Stage], destination: Destination | None = None) -> Chunk:
    destination = destination or Destination()
    last_reader = max((place for place, stage in enumerate(stages) if stage.reads_image), default=-1)
    for place, stage in enumerate(stages):
        if len(chunk):
            started = time.perf_counter()
            chunk.stage = f"stage {stage.number}"
            stage.run(chunk, destination if place >= last_reader else destination.apart())
            chunk.spent(stage.text, time.perf_counter() - started)
    return chunk


def require(fields: Fields, choices: Sequence[str], stage: str) -> None:
    if fields is not None and fields.isdisjoint(choices):
        close = difflib.get_close_matches(choices[0], fields, 1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        wanted = " or ".join(map(repr, choices))
        raise ValueError(f"{stage} needs the field {wanted}, but samples have only {sorted(fields)}.{hint}")


def fail_without(chunk: Chunk, field: str, stage: str) -> None:
    """Rows that lack the field fail."""
    column = chunk.columns.get(field, [MISSING] * len(chunk))
    if isinstance(column, ArrayColumn) or type(MISSING) not in set(map(type, column)):
        return
    errors: dict[int, Exception] = {}
    for row, sample in enumerate(chunk.samples()):
        if column[row] is MISSING:
            found = (
                f"has only {list(sample)}: make it with .rename({field}=...), or leave such samples out with .subset"
                if type(sample) is dict
                else f"is a {type(sample).__name__}: make it a dict with .map"
            )
            errors[row] = ValueError(f"{stage} needs the field {field!r}, but sample {chunk.name(row)} {found}")
    chunk.fail(errors)


class UserStage(Stage):
    """A stage that calls the user's function, on whole samples or on one field."""

    def __init__(self, verb: str, fn: Callable[..., Any], field: str | None = None) -> None:
        if not callable(fn):
            raise TypeError(f".{verb} takes a function, not {fn!r}")
        name = getattr(fn, "__name__", type(fn).__name__)
        super().__init__(f".{verb}({name})" if field is None else f".{verb}({name}, field={field!r})")
        self.fn = fn
        self.field = field

    def fields_after(self, fields: Fields) -> Fields:
        if self.field is None:
            return None
        require(fields, [self.field], self.text)
        return fields

    @property
    def reads_image(self) -> bool:
        return self.field in (None, "image")


class Map(UserStage):
    """With a `place`, the function also gets a generator seeded from that child of the sample's key."""

    def __init__(self, fn: Callable[..., Any], field: str | None, place: int | None) -> None:
        super().__init__("map", fn, field)
        self.place = place

    def __call__(self, value: Any, key: int | None) -> Any:
        return self.fn(value) if key is None else self.fn(value, torch.Generator().manual_seed(key))

    def run(self, chunk: Chunk, destination: Destination) -> None:
        keys = [None] * len(chunk) if self.place is None else fold(chunk.keys, self.place).tolist()
        if self.field is None:
            chunk.rebuild(self._whole, chunk.samples(), keys)
        elif WHOLE in chunk.columns:
            fail_without(chunk, self.field, self.text)
        elif self.field in chunk.columns:
            pairs = zip(chunk.columns[self.field], keys, strict=True)
            chunk.columns[self.field] = [
                value if value is MISSING else Computed(self, value, key) for value, key in pairs
            ]

    def _whole(self, sample: Any, key: int | None) -> Any:
        result = self(resolve_sample(sample), key)
        if result is None:
            raise TypeError(f"{self.text} returned None: return the sample, or use .filter to drop it")
        return result


class Filter(UserStage):
    one_to_one = False

    def __init__(self, fn: Callable[[Any], Any], field: str | None, verb: str = "filter") -> None:
        super().__init__(verb, fn, field)

    def run(self, chunk: Chunk, destination: Destination) -> None:
        if self.field is not None:
            fail_without(chunk, self.field, self.text)
        if len(chunk):
            verdicts = chunk.each(self._keeps, chunk.samples() if self.field is None else chunk.columns[self.field])
            chunk.keep(np.flatnonzero(verdicts))

    def _keeps(self, value: Any) -> bool:
        return bool(self.fn(view(value) if self.field is None else resolve(value)))

    def fields_after(self, fields: Fields) -> Fields:
        super().fields_after(fields)
        return fields

    @property
    def reads_image(self) -> bool:
        return False  # a predicate that looks at it gets a copy of its own


class FlatMap(UserStage):
    one_to_one = False

    def __init__(self, fn: Callable[[Any], Iterable[Any]]) -> None:
        super().__init__("flat_map", fn)

    def run(self, chunk: Chunk, destination: Destination) -> None:
        groups = chunk.each(self._expand, chunk.samples())
        counts = np.array([len(group) for group in groups], np.int64)
        chunk.columns = cols.from_samples([sample for group in groups for sample in group])
        chunk.slots = np.repeat(chunk.slots, counts)
        # Negative children, since the others belong to the random stages.
        chunk.keys = fold(np.repeat(chunk.keys, counts), -1 - _count_up(counts))

    def _expand(self, sample: Any) -> list[Any]:
        results = self.fn(resolve_sample(sample))
        if isinstance(results, Mapping):
            raise TypeError(f"{self.text} returned one sample: return a list of them, or use .map")
        return [dict(result) if isinstance(result, Mapping) else result for result in results]  # it may reuse one dict


def _count_up(counts: Ints) -> Ints:
    """0 to count - 1 for each count, joined."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)


class Select(Stage):
    """Keeps the named fields and `__key__`; or with `drop`, all the others."""

    def __init__(self, names: Sequence[str], drop: bool = False) -> None:
        super().__init__(f"drop {', '.join(names)}" if drop else f".select({', '.join(map(repr, names))})")
        self.names = tuple(names)
        self.drop = drop

    def _keeps(self, field: Any) -> bool:
        return field == "__key__" or (field in self.names) != self.drop

    def run(self, chunk: Chunk, destination: Destination) -> None:
        if WHOLE in chunk.columns:
            fail_without(chunk, self.names[0], self.text)
        chunk.columns = {field: column for field, column in chunk.columns.items() if self._keeps(field)}

    def fields_after(self, fields: Fields) -> Fields:
        if self.drop:
            return None if fields is None else fields.difference(self.names)
        for name in self.names:
            require(fields, [name], self.text)
        return frozenset({"__key__", *self.names})
