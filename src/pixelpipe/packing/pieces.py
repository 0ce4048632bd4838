"""Reads a pipe in pieces, as far as the work that a later run may skip, and works out a digest of each.

The pipe is cut in two. The *tail* is its last transforms, if they are all ours: what they make depends only on their
settings and their input. The *head* is the source and all else, with any of the user's code. Nothing can tell what such
code depends on, so it runs in every run, and the digest is of what it gave. A file counts by its path, size and times.
"""

from __future__ import annotations

import hashlib
import secrets
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, pairwise
from typing import NamedTuple

import numpy as np

from pixelpipe.cache.serialize import UnpackableError
from pixelpipe.cache.signature import Signature
from pixelpipe.cache.value_hash import hash_column
from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.columns import Arrays, Column, Objects
from pixelpipe.chunks.context import Context
from pixelpipe.fields import KEY
from pixelpipe.order.indices import span
from pixelpipe.packing.user_code import (
    calls_user,
    detached,
    global_generators,
    is_dataset,
    nodes_in,
    start_of_tail,
    takes_whole_samples,
)
from pixelpipe.packing.workers import Workers
from pixelpipe.sources.base import Share, Source
from pixelpipe.sources.blocks import CHUNK, SMALL_BLOCK, block_keys, blocks_of
from pixelpipe.sources.node import Node
from pixelpipe.sources.python_objects import Indexable, Items
from pixelpipe.sources.tables.columns import ColumnSource
from pixelpipe.stages.runner import StageRunner
from pixelpipe.types import Ints

_OF_FILES, _OF_PIXELS = 32, 8  # samples in a piece


class _Read(NamedTuple):
    place: tuple[int, int]
    source: Source
    indices: Ints
    keys: Ints


@dataclass
class Piece:
    """Samples that have been through the head. Its rows and failures have the slots from 0 to its length."""

    place: tuple[int, int]  # the number of its block, and where it starts in that
    chunk: Chunk
    inputs: str = ""  # a digest of the settings and of these samples

    def __len__(self) -> int:
        return len(self.chunk) + len(self.chunk.failures)

    def part(self, slots: range) -> Chunk:
        rows = [row for row, slot in enumerate(self.chunk.slots.tolist()) if slot in slots]
        part = self.chunk.take(np.array(rows, np.int64))
        part.failures = [failure for failure in self.chunk.failures if failure.slot in slots]
        return part


class Pieces:
    """One rank's pieces of a pipe. Where they begin depends on neither the workers nor the ranks.

    `settings` is all that decides how samples are written, apart from the tail.
    """

    def __init__(self, node: Node, key: int, settings: str, max_count: int | None, rank: int, world: int) -> None:
        nodes = list(nodes_in(node))
        stages, cut = node.stages, start_of_tail(nodes)
        first = next((place for place, stage in enumerate(stages) if calls_user(stage)), cut)
        self.tail = StageRunner(stages[cut:])
        self._late = StageRunner(stages[first:cut], self.tail.needed)  # from the first of the user's functions on
        self._early = StageRunner(stages[:first], self._late.needed)
        self._decodes_early = first < cut and takes_whole_samples(stages[first])
        signature = Signature(stages[cut:])
        self.settings = ascii([settings, signature.text, [sorted(one.schema.declared.items()) for one in stages[cut:]]])
        self._is_random = bool(signature.random)
        self._node, self._share = node, Share(key=key)
        self._max_count, self._rank, self._world = max_count, rank, world

        self._is_iterated = any(isinstance(one.source, Items) for one in nodes)
        self._is_serial = self._is_iterated or any(is_dataset(one.source) for one in nodes)
        self._is_source_ours = not (  # "ours" is what runs none of the user's code
            self._is_serial
            or any(isinstance(one.source, Indexable | ColumnSource) for one in nodes)
            or any(calls_user(stage) for one in nodes[1:] for stage in one.stages)
        )
        self._is_ours = self._is_source_ours and first == cut
        head = [*stages[:cut], *(stage for one in nodes[1:] for stage in one.stages)]
        decodes = self._is_serial or any(stage.reads_image for stage in head)
        self._size = CHUNK if node.info.small else _OF_PIXELS if decodes else _OF_FILES
        self.positions = self._positions()

    def read(self, workers: Workers, may_run_user_code: bool) -> Generator[Piece, None, None]:
        """The user's code runs in this thread, in order, unless the workers may run it and that changes nothing."""
        with closing(self._reads()) as reads:
            if self._is_ours:
                yield from workers.map(lambda read: self._digested(self._run_head(read)), reads)
                return
            before = global_generators()
            first = list(map(self._run_head, islice(reads, 1)))
            if may_run_user_code and not self._is_serial and global_generators() == before:
                rest = workers.map(self._run_head, reads)
            elif self._is_source_ours:
                rest = map(self._run_late, workers.map(self._run_early, reads))
            else:
                rest = map(self._run_head, reads)
            pieces = chain(first, rest)
            yield from workers.map(self._digested, _joined(pieces, self._size) if self._is_iterated else pieces)

    def _positions(self) -> range | None:
        """This rank's range of an indexed source. It is whole shards of `max_count`, if there is one for each rank."""
        if not isinstance(source := self._node.source, Source):
            return None
        count, unit = len(source), self._max_count or self._size
        unit = unit if count >= unit * self._world else self._size
        units = -(-count // unit)
        start, stop = (min(units * rank // self._world * unit, count) for rank in (self._rank, self._rank + 1))
        return range(start, stop)

    def _reads(self) -> Generator[_Read, None, None]:
        """The ranks take turns at a stream's blocks. An indexed source is one block, or if remote many small ones."""
        ours, is_remote = self.positions, self._node.info.shard_sizes is not None
        with closing(blocks_of(self._node, self._share)) as blocks:
            for number, fetch in enumerate(blocks):
                offset = 0 if ours is None else number * SMALL_BLOCK
                if ours is None and number % self._world != self._rank:
                    continue
                if ours is not None and is_remote and not ours.start - SMALL_BLOCK < offset < ours.stop:
                    continue
                source = fetch().source
                assert isinstance(source, Source)
                start, stop = 0, len(source)
                if ours is not None:
                    start, stop = max(ours.start - offset, 0), min(ours.stop - offset, stop)
                for low, high in pairwise(self._edges(offset + start, offset + stop)):
                    indices = np.arange(low - offset, high - offset)
                    yield _Read((number, low), source, indices, block_keys(self._share, number, indices))

    def _edges(self, start: int, stop: int) -> Iterator[int]:
        while start < stop:
            yield start
            start = min(start - start % step + step for step in (self._size, self._max_count or self._size))
        yield stop

    def _run_early(self, read: _Read) -> Piece:
        chunk = read.source.read(read.indices, read.keys, Context(wanted=self._early.needed))
        self._early(chunk, Context())
        if self._decodes_early and self._is_source_ours:
            chunk.resolve(chunk.columns)
        return Piece(read.place, chunk)

    def _run_late(self, piece: Piece) -> Piece:
        chunk, wanted = self._late(piece.chunk, Context()), self.tail.needed
        for field in list(chunk.columns):
            if wanted is not None and isinstance(field, str) and field not in wanted and field != KEY:
                del chunk.columns[field]
            elif type(column := chunk.columns[field]) is Objects and not column.types <= {str, int, float, bytes}:
                values = chunk.each(partial(detached, copies=not self._is_ours), column)
                chunk.columns[field] = Objects(values)
        # A filter has left gaps in the slots, and a flat_map has repeated some.
        slots = np.array([*chunk.slots.tolist(), *(failure.slot for failure in chunk.failures)], np.int64)
        places = np.argsort(np.argsort(slots, kind="stable")).astype(np.int64)
        chunk.slots, moved = places[: len(chunk)], places[len(chunk) :].tolist()
        chunk.failures = [failure.moved(slot) for failure, slot in zip(chunk.failures, moved, strict=True)]
        return piece

    def _run_head(self, read: _Read) -> Piece:
        return self._run_late(self._run_early(read))

    def _digested(self, piece: Piece) -> Piece:
        chunk = piece.chunk
        failures = [(failure.slot, failure.name, str(failure.error)) for failure in chunk.failures]
        digest = hashlib.sha256(ascii([self.settings, piece.place, len(piece), failures]).encode())
        digest.update(chunk.keys.tobytes() if self._is_random else b"")
        for field, column in chunk.columns.items() if len(chunk) else ():
            digest.update(hashlib.sha256(ascii(field).encode() + _content(column)).digest())
        piece.inputs = digest.hexdigest()[:32]
        return piece


def _content(column: Column) -> bytes:
    """Bytes that change whenever a value does. Keys and labels take no Python for each row."""
    if isinstance(column, Arrays):
        return ascii([column.array.dtype, column.array.shape[1:]]).encode() + column.array[column.rows].tobytes()
    if isinstance(column, Objects) and column.types <= {str, int}:
        return ascii(column.values()).encode()
    keys, errors = hash_column(column, "")
    if any(isinstance(error, UnpackableError) for error in errors.values()):
        return secrets.token_bytes()  # nothing shows that such a value is the same in the next run
    return keys.tobytes() + ascii({row: str(error) for row, error in errors.items()}).encode()


def _joined(pieces: Iterable[Piece], size: int) -> Iterator[Piece]:
    """Joins pieces until they hold `size` samples. An iterable gives one at a time, too little for a worker."""
    waiting: list[Piece] = []

    def join() -> Piece:
        starts = np.cumsum([0, *map(len, waiting)]).tolist()
        parts = [one.chunk.renumber(span(*ends)) for one, ends in zip(waiting, pairwise(starts), strict=True)]
        return Piece(waiting[0].place, Chunk.merge(parts))

    for piece in filter(len, pieces):
        waiting.append(piece)
        if sum(map(len, waiting)) >= size:
            yield join()
            waiting = []
    if waiting:
        yield join()
