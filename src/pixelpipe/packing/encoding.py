"""A worker's task: it takes some samples through the pipe's tail, and encodes them."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from pixelpipe.chunks.buffers import BufferPool, Destination
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.failures import UNNAMED, Failure, blames_sample
from pixelpipe.errors import SampleError
from pixelpipe.fields import KEY, Schema
from pixelpipe.image import encoders
from pixelpipe.packing.files import checked
from pixelpipe.packing.pieces import Piece
from pixelpipe.packing.spool import EarlierRun, Entry
from pixelpipe.pipes.shard_encoding import MemberNote, encode_sample
from pixelpipe.stages.runner import StageRunner

_SECONDS, _BYTES = 0.06, 8 << 20  # that a task should take and make, at most


class Task(NamedTuple):
    """Some consecutive samples of a piece."""

    piece: Piece
    first: int  # the number of the piece's first sample
    kept: list[Entry]  # from an earlier run
    slots: range  # of those after them, which are to be encoded


class Outcome(NamedTuple):
    entry: Entry
    data: Sequence[bytes] | None  # of each member; None if the entry is kept from an earlier run
    failure: Failure | None


def failure_of(entry: Entry) -> Failure | None:
    """The failure that a spool's entry records, if it is of a bad sample."""
    name = UNNAMED if entry.key is None else repr(entry.key)
    return None if entry.error is None else Failure(0, name, SampleError(entry.error))


class PieceEncoder:
    """Runs the tail on pieces, and encodes its samples, which have this `schema`. Threads may share it."""

    def __init__(self, tail: StageRunner, schema: Schema, quality: int | None) -> None:
        self._tail, self._schema, self._quality = tail, schema, quality
        self._context = Context(Destination(BufferPool()))
        self._task_size = 1

    def tasks(self, pieces: Iterable[Piece], earlier: EarlierRun) -> Iterator[Task]:
        """Cuts pieces into tasks, sized by the time and bytes of recent ones so that large images fit in memory."""
        first = 0
        for piece in pieces:
            kept, length = earlier.take(piece.inputs, len(piece)), len(piece)
            if start := len(kept):
                yield Task(piece, first, kept, range(0))
            while start < length:
                slots = range(start, start := min(start + self._task_size, length))
                yield Task(piece, first, [], slots)
            first += length

    @encoders.without_gil()
    def encode(self, task: Task) -> list[Outcome]:
        """An outcome for each of the task's samples, good or bad, in order."""
        piece, first, kept, slots = task
        if kept:
            return [Outcome(entry, None, failure_of(entry)) for entry in kept]
        started = time.thread_time()
        chunk = self._tail(piece.part(slots), self._context)
        # Which samples share a task must not decide the order of their files.
        order = {field: place for place, field in enumerate(piece.chunk.columns)}
        chunk.columns = dict(sorted(chunk.columns.items(), key=lambda item: order.get(item[0], len(order))))
        made = chunk.each(self._encode_sample, chunk.samples(), (first + chunk.slots).tolist())
        by_slot = {
            slot: Outcome(Entry(piece.place, piece.inputs, key, notes), data, None)
            for slot, (key, notes, data) in zip(chunk.slots.tolist(), made, strict=True)
        }
        for failure in chunk.failures:
            key = None if failure.name == UNNAMED else failure.key
            entry = Entry(piece.place, piece.inputs, key, (), str(failure.error) or repr(failure.error))
            by_slot[failure.slot] = Outcome(entry, (), failure.named(first + failure.slot))
        size = sum(note.size for _, notes, _ in made for note in notes)
        load = max((time.thread_time() - started) / _SECONDS, size / _BYTES, 1 / 4)
        self._task_size = max(int(len(slots) / load), self._task_size if load < 1 else 1)
        return [by_slot[slot] for slot in slots]

    def _encode_sample(self, sample: object, number: int) -> tuple[str | None, list[MemberNote], list[bytes]]:
        if not isinstance(sample, Mapping):
            kind = type(sample).__name__
            raise TypeError(f"a shard holds dicts, but sample {number} is a {kind}: convert it with .map")
        if isinstance(keys := sample.get(KEY), list) or getattr(keys, "ndim", 0) > 0:
            raise TypeError(f"item {number} is a batch, with a list of keys: pass the pipe of samples, not its Loader")
        key = str(sample[KEY]) if KEY in sample else None
        name = f"{number:09d}" if key is None else key
        fields = {field: checked(value) for field, value in sample.items() if not str(field).startswith("__")}
        if not fields:
            raise ValueError(f"sample {name!r} has no field to write")
        try:
            return key, *encode_sample(fields, self._schema, self._quality)
        except TypeError as error:
            if blames_sample(error):
                raise
            raise TypeError(f"in sample {name!r}, {error}") from None
