"""A worker's task: it takes a piece through the pipe's tail, and encodes each of its samples."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from pixelpipe.chunks.buffers import BufferPool, Destination
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.failures import UNNAMED, Failure, blames_sample
from pixelpipe.errors import SampleError
from pixelpipe.fields import KEY, Schema
from pixelpipe.packing.files import checked
from pixelpipe.packing.pieces import Piece
from pixelpipe.packing.spool import EarlierRun, Entry
from pixelpipe.pipes.shard_encoding import MemberNote, encode_sample
from pixelpipe.stages.runner import StageRunner


class Task(NamedTuple):
    piece: Piece
    first: int  # the number of its first sample
    kept: list[Entry]  # its first entries, from an earlier run


class Outcome(NamedTuple):
    entry: Entry
    data: Sequence[bytes] | None  # of each member; None if the entry is kept from an earlier run
    failure: Failure | None


def tasks(pieces: Iterable[Piece], earlier: EarlierRun) -> Iterator[Task]:
    first = 0
    for piece in pieces:
        length = len(piece)
        yield Task(piece, first, earlier.take(piece.inputs, length))
        first += length


def failure_of(entry: Entry) -> Failure | None:
    """For an entry that was read from a spool."""
    name = UNNAMED if entry.key is None else repr(entry.key)
    return None if entry.error is None else Failure(0, name, SampleError(entry.error))


class PieceEncoder:
    """Threads may share it. `schema` is that of the samples that the `tail` gives."""

    def __init__(self, tail: StageRunner, schema: Schema, quality: int | None) -> None:
        self._tail, self._schema, self._quality = tail, schema, quality
        self._context = Context(Destination(BufferPool()))

    def encode(self, task: Task) -> list[Outcome]:
        """One for each of the piece's samples, good or bad, in order."""
        piece, first, kept = task
        outcomes, length = [Outcome(entry, None, failure_of(entry)) for entry in kept], len(piece)
        if len(kept) == length:
            return outcomes
        chunk = self._tail(piece.chunk, self._context)
        made = chunk.each(self._encode_sample, chunk.samples(), (first + chunk.slots).tolist())
        by_slot = {
            slot: Outcome(Entry(piece.place, piece.inputs, key, notes), data, None)
            for slot, (key, notes, data) in zip(chunk.slots.tolist(), made, strict=True)
        }
        for failure in chunk.failures:
            entry = Entry(piece.place, piece.inputs, _key_of(failure), (), str(failure.error) or repr(failure.error))
            by_slot[failure.slot] = Outcome(entry, (), failure.named(first + failure.slot))
        return outcomes + [by_slot[slot] for slot in range(len(kept), length)]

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


def _key_of(failure: Failure) -> str | None:
    with suppress(ValueError, SyntaxError):
        return str(ast.literal_eval(failure.name))  # which is its key's repr
    return None if failure.name == UNNAMED else failure.name
