"""A chunk: the samples that pass through the stages together, held as columns."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch

from pixelpipe.chunks import columns as cols
from pixelpipe.chunks.columns import MISSING, WHOLE, Columns, FieldName, Objects
from pixelpipe.chunks.failures import UNNAMED, Failure, blames_sample
from pixelpipe.chunks.lazy import resolve
from pixelpipe.fields import KEY
from pixelpipe.image.read_ahead import take_turn
from pixelpipe.order.indices import counts_up, joined, span
from pixelpipe.order.keys import derive
from pixelpipe.types import Ints

T = TypeVar("T")


class Costs:
    """The `seconds` that each stage took, and how many images were `slow` (left the fast path) for each reason."""

    __slots__ = ("seconds", "slow")

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self.slow: dict[str, int] = {}

    def spent(self, stage: str, seconds: float) -> None:
        self.seconds[stage] = self.seconds.get(stage, 0.0) + seconds

    def slowed(self, reason: str, images: int = 1) -> None:
        self.slow[reason] = self.slow.get(reason, 0) + images

    def add(self, other: Costs) -> None:
        for stage, seconds in other.seconds.items():
            self.spent(stage, seconds)
        for reason, images in other.slow.items():
            self.slowed(reason, images)


class Chunk:
    """Row i has the random key `keys[i]`, and comes from item `slots[i]` of what was asked for.

    A row that fails leaves the chunk and joins `failures`, so one bad sample costs the others nothing.
    """

    seed_globals: ClassVar[bool] = False  # set in worker processes, where no other thread uses those generators

    def __init__(self, columns: Columns, keys: Ints, slots: Ints | None = None) -> None:
        self.columns = columns
        self.keys = keys
        self.slots = span(0, len(keys)) if slots is None else slots
        self.failures: list[Failure] = []
        self.costs = Costs()
        self.stage = "source"

    def __len__(self) -> int:
        return len(self.keys)

    def samples(self) -> list[Any]:
        """The rows, with their lazy values as they are."""
        return cols.to_samples(self.columns, len(self))

    def name(self, row: int) -> str:
        """How an error refers to a row."""
        for field in (KEY, WHOLE):
            value = self.columns[field][row] if field in self.columns else MISSING
            value = value[0] if isinstance(value, tuple) and value else value
            if isinstance(value, str | int):
                return repr(value)
        return UNNAMED

    def take(self, rows: Ints) -> Chunk:
        """A new chunk of these rows, with no failures."""
        columns = {field: column.take(rows) for field, column in self.columns.items()}
        return Chunk(columns, self.keys[rows], self.slots[rows])

    def renumber(self, slots: Ints) -> Chunk:
        """Say that what was asked for as item i is item `slots[i]` of a larger request."""
        if counts_up(slots):
            return self
        self.slots = slots[self.slots]
        if self.failures:
            self.failures = [failure.moved(int(slots[failure.slot])) for failure in self.failures]
        return self

    def keep(self, rows: Ints) -> None:
        kept = self.take(rows)
        self.columns, self.keys, self.slots = kept.columns, kept.keys, kept.slots

    def failure(self, row: int, error: Exception) -> Failure:
        return Failure(int(self.slots[row]), self.name(row), error)

    def fail(self, errors: Mapping[int, Exception]) -> None:
        """Move rows to `failures`. An error that is not the sample's fault is raised."""
        for row, error in errors.items():
            if not blames_sample(error):
                raise error
            self.failures.append(self.failure(row, error))
        if errors:
            self.keep(np.delete(np.arange(len(self)), list(errors)))

    def take_failures(self) -> list[Failure]:
        failures, self.failures = self.failures, []
        return failures

    def each(self, fn: Callable[..., T], *arguments: Iterable[object]) -> list[T]:
        """`map(fn, *arguments)`, one call per row. Rows that raise fail, and the results line up with those left."""
        take_turn()
        results, errors = [], {}
        for row, values in enumerate(zip(*arguments, strict=True)):
            if self.seed_globals:
                seed_globals(derive(int(self.keys[row]), self.stage))
            try:
                results.append(fn(*values))
            except Exception as error:
                errors[row] = error
        self.fail(errors)
        return results

    def rebuild(self, fn: Callable[..., object], *arguments: Iterable[object]) -> None:
        """Replace each sample by what `each` gives."""
        self.columns = cols.from_samples(self.each(fn, *arguments))

    def resolve(self, fields: Iterable[FieldName]) -> None:
        """Make the lazy values of these fields."""
        stage = self.stage
        for field in list(fields):
            if self.columns[field].lazy:
                self.stage = f"resolve {field}"
                values = self.each(resolve, self.columns[field])
                self.columns[field] = Objects(values)
        self.stage = stage

    def in_parts(self, groups: Iterable[Sequence[int] | Ints], work: Callable[[int, Chunk], object]) -> None:
        """Call `work(number, part)` on each group of rows, as a chunk of its own, and put the results back in order.

        The parts' slots count this chunk's rows, so `context.within(self.slots)` is their context.
        """
        slots, self.slots = self.slots, span(0, len(self))
        parts = [self.take(np.asarray(rows)) for rows in groups]
        for number, part in enumerate(parts):
            part.stage = self.stage
            part.columns = {field: column for field, column in part.columns.items() if not _all_missing(column)}
            work(number, part)
        merged = Chunk.merge(parts).renumber(slots)
        self.columns, self.keys, self.slots = merged.columns, merged.keys, merged.slots
        self.failures += merged.failures
        self.costs.add(merged.costs)

    @staticmethod
    def merge(chunks: Sequence[Chunk]) -> Chunk:
        """One chunk of all their rows and failures, in the order of slots."""
        if len(chunks) == 1:
            return chunks[0]
        filled = [chunk for chunk in chunks if len(chunk)]
        fields = dict.fromkeys(field for chunk in filled for field in chunk.columns)
        merged = Chunk(
            {
                field: cols.concat([chunk.columns.get(field) or cols.absent(len(chunk)) for chunk in filled])
                for field in fields
            },
            joined(chunk.keys for chunk in chunks),
            joined(chunk.slots for chunk in chunks),
        )
        if np.count_nonzero(merged.slots[1:] < merged.slots[:-1]):
            merged.keep(np.argsort(merged.slots, kind="stable"))
        for chunk in chunks:
            merged.failures += chunk.failures
            merged.costs.add(chunk.costs)
        return merged


def _all_missing(column: cols.Column) -> bool:
    return isinstance(column, Objects) and column.types == {cols.Marker}


def seed_globals(key: int) -> None:
    random.seed(key)
    np.random.seed(key % 2**32)
    torch.default_generator.manual_seed(key)


@contextmanager
def globals_restored() -> Iterator[None]:
    """Afterwards puts Python's, NumPy's and torch's global generators back as they were."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
