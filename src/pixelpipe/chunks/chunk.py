"""A chunk: the samples that pass through the stages together, held as columns."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch

from pixelpipe.chunks import columns as cols
from pixelpipe.chunks.columns import MISSING, WHOLE, Columns
from pixelpipe.chunks.values import Deferred, resolve
from pixelpipe.order.indices import joined, span
from pixelpipe.order.keys import Ints, derive
from pixelpipe.storage.errors import FetchError

UNNAMED = "without a __key__"


@dataclass(frozen=True)
class Failure:
    """A sample that could not be made. Whoever runs the pipe decides whether to raise `error`."""

    slot: int
    name: str
    error: Exception

    def moved(self, slot: int) -> Failure:
        return Failure(slot, self.name, self.error)

    def named(self, index: int) -> Failure:
        return Failure(self.slot, str(index), self.error) if self.name == UNNAMED else self

    def explained(self, source: str) -> Exception:
        """The error, of its own type, saying where it happened."""
        note = f"in sample {self.name} of {source}"
        if hasattr(self.error, "add_note"):
            self.error.add_note(note)
        else:  # Python 3.10
            self.error.args = (*self.error.args, note)
        return self.error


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
        self.seconds: dict[str, float] = {}
        self.stage = "source"

    def __len__(self) -> int:
        return len(self.keys)

    def samples(self) -> list[Any]:
        """The rows, with their deferred values as they are."""
        return cols.to_samples(self.columns, len(self))

    def name(self, row: int) -> str:
        """How an error refers to a row."""
        for field in ("__key__", WHOLE):
            value = self.columns[field][row] if field in self.columns else MISSING
            value = value[0] if isinstance(value, tuple) and value else value
            if isinstance(value, str | int):
                return repr(value)
        return UNNAMED

    def take(self, rows: Ints) -> Chunk:
        """A new chunk of these rows, with no failures."""
        columns = {field: cols.take(column, rows) for field, column in self.columns.items()}
        return Chunk(columns, self.keys[rows], self.slots[rows])

    def renumber(self, slots: Ints) -> Chunk:
        """Say that what was asked for as item i is item `slots[i]` of a larger request."""
        self.slots = slots[self.slots]
        self.failures = [failure.moved(int(slots[failure.slot])) for failure in self.failures]
        return self

    def keep(self, rows: Ints) -> None:
        kept = self.take(rows)
        self.columns, self.keys, self.slots = kept.columns, kept.keys, kept.slots

    def failure(self, row: int, error: Exception) -> Failure:
        return Failure(int(self.slots[row]), self.name(row), error)

    def fail(self, errors: Mapping[int, Exception]) -> None:
        """Move rows to `failures`. A lack of network, memory or a package is not the sample's fault, and is raised."""
        for row, error in errors.items():
            if isinstance(error, FetchError | ConnectionError | MemoryError | ImportError):
                raise error
            self.failures.append(self.failure(row, error))
        if errors:
            self.keep(np.delete(np.arange(len(self)), list(errors)))

    def each(self, fn: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
        """`map(fn, *arguments)`, one call per row. Rows that raise fail, and the results line up with those left."""
        results, errors = [], {}
        for row, values in enumerate(zip(*arguments, strict=True)):
            if self.seed_globals:
                _seed_globals(derive(int(self.keys[row]), self.stage))
            try:
                results.append(fn(*values))
            except Exception as error:
                errors[row] = error
        self.fail(errors)
        return results

    def rebuild(self, fn: Callable[..., Any], *arguments: Iterable[Any]) -> None:
        """Replace each sample by what `each` gives."""
        self.columns = cols.from_samples(self.each(fn, *arguments))

    def resolve(self, fields: Iterable[Any]) -> None:
        """Work out the deferred values of these fields."""
        stage = self.stage
        for field in list(fields):
            column = self.columns[field]
            if isinstance(column, list) and any(issubclass(kind, Deferred) for kind in set(map(type, column))):
                self.stage = f"resolve {field}"
                values = self.each(resolve, column)
                self.columns[field] = values
        self.stage = stage

    @staticmethod
    def merge(chunks: Sequence[Chunk]) -> Chunk:
        """One chunk of all their rows and failures, in the order of slots."""
        if len(chunks) == 1:
            return chunks[0]
        filled = [chunk for chunk in chunks if len(chunk)]
        fields = dict.fromkeys(field for chunk in filled for field in chunk.columns)
        merged = Chunk(
            {
                field: cols.concatenate([chunk.columns.get(field) or [MISSING] * len(chunk) for chunk in filled])
                for field in fields
            },
            joined(chunk.keys for chunk in chunks),
            joined(chunk.slots for chunk in chunks),
        )
        if np.count_nonzero(merged.slots[1:] < merged.slots[:-1]):
            merged.keep(np.argsort(merged.slots, kind="stable"))
        for chunk in chunks:
            merged.failures += chunk.failures
            for stage, seconds in chunk.seconds.items():
                merged.spent(stage, seconds)
        return merged

    def spent(self, stage: str, seconds: float) -> None:
        self.seconds[stage] = self.seconds.get(stage, 0.0) + seconds


def _seed_globals(key: int) -> None:
    random.seed(key)
    np.random.seed(key % 2**32)
    torch.default_generator.manual_seed(key)
