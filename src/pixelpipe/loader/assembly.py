"""Turns a `Job` into a `LoadedBatch`: its pieces in parallel, and then substitutes and collation."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from pixelpipe.chunks.buffers import BufferPool, Destination
from pixelpipe.chunks.chunk import Chunk, Costs
from pixelpipe.chunks.collate import collate, collate_as_torch
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.failures import Failure
from pixelpipe.chunks.padding import Padding
from pixelpipe.image.read_ahead import take_turn
from pixelpipe.loader.device import DeviceTransfer
from pixelpipe.loader.outcome import Outcome
from pixelpipe.loader.state import Progress
from pixelpipe.loader.stats import Stats
from pixelpipe.loader.threads import Threads
from pixelpipe.order.indices import span
from pixelpipe.order.keys import derive
from pixelpipe.order.passes import split_offsets
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.base import Source
from pixelpipe.sources.blocks import AlreadyRead
from pixelpipe.stages.base import fail_without
from pixelpipe.types import Ints

SUBSTITUTES = 32  # tried for one slot, from each place that they come from

Collate = Callable[[list[Any]], object]
Substitutes = Callable[["Job", int], Iterator[tuple[Source, int]]]
Batches = Generator["LoadedBatch", None, None]


class Job(NamedTuple):
    """One rank's batch, before it is made."""

    source: Source
    indices: Ints
    keys: Ints
    after: Progress  # once it is handed out
    last: bool  # of its epoch
    substitutes: Substitutes  # for a slot whose sample fails, in the order to try them; the same in every run

    def place(self, slot: int) -> tuple[int, int]:
        """The offset of a sample's pass, if its source has passes, and its index without that."""
        offsets, indices = split_offsets(self.indices) if self.source.advances else (self.indices * 0, self.indices)
        return int(offsets[slot]), int(indices[slot])

    def choose(self, slot: int, attempt: int, count: int) -> int:
        return derive(int(self.keys[slot]), "substitute", attempt) % count


def from_source(job: Job, slot: int, attempts: int = SUBSTITUTES) -> Iterator[tuple[Source, int]]:
    """Substitutes from anywhere in the source, but from the same shard, so that nothing is fetched."""
    offset, index = job.place(slot)
    for attempt in range(attempts):
        low, high = 0, len(job.source)
        if (sizes := job.source.info.shard_sizes) is not None:
            ends = np.cumsum(sizes)
            shard = np.searchsorted(ends, index, side="right")
            if sizes[shard] > attempt + 1:
                low, high = int(ends[shard] - sizes[shard]), int(ends[shard])
        yield job.source, offset + low + job.choose(slot, attempt, high - low)


@dataclass
class LoadedBatch:
    """A job's result. `data` is what the user gets."""

    data: object
    size: int
    after: Progress
    last: bool
    failures: list[Failure]
    costs: Costs
    unfilled: bool = False  # a slot had to be filled, and no substitute could be loaded


@dataclass(frozen=True)
class Assembler:
    """Runs the jobs of one iteration on its workers."""

    plan: Plan
    make: Callable[[Source, Ints, Ints, Ints | None, Context], Chunk]  # the plan's, or that of worker processes
    threads: Threads
    piece_size: int
    depth: int  # batches under way
    pool: BufferPool
    collate_fn: Collate | None
    transfer: DeviceTransfer
    stats: Stats
    replaces: bool  # whether a bad sample may need a substitute
    required: Sequence[str]  # the fields without which a sample is bad
    as_torch: bool  # whether batches are `default_collate`'s

    def run(self, jobs: Generator[Job, None, None], may_block: bool = False) -> Batches:
        """Each job's batch, in order. If getting a job `may_block`, a thread of its own does that."""
        return self.threads.results(self._start_each(jobs), self.depth, may_block)

    def make_piece(self, source: Source, indices: Ints, keys: Ints, slots: Ints | None, context: Context) -> Chunk:
        if self.threads.stopped:
            raise CancelledError
        chunk = self.make(source, indices, keys, slots, context)
        for field in self.required if slots is not None else ():
            if len(chunk):
                fail_without(chunk, field, ".select")
        return chunk

    @cached_property
    def _padding(self) -> Padding | None:
        return Padding.of(self.collate_fn)

    def _start_each(self, jobs: Generator[Job, None, None]) -> Generator[Outcome[LoadedBatch], None, None]:
        with closing(jobs):
            yield from map(self._start, jobs)

    def _start(self, job: Job) -> Outcome[LoadedBatch]:
        """The batch is finished by whichever worker completes its last piece, so no worker waits for another."""
        size = len(job.indices)
        count = -(-size // self.piece_size)
        padding = self._padding
        rows = size if self.collate_fn is None or padding else 0
        destination = Destination(self.pool, rows, padding.multiple if padding else 0, self.transfer.new_blocks())
        context = Context(destination, self.threads.cancel)
        batch: Outcome[LoadedBatch] = Outcome()
        pieces: list[Any] = [None] * count  # each a chunk, or the error that it raised
        finished = itertools.count(1)

        def work(number: int) -> None:
            start, stop = size * number // count, size * (number + 1) // count
            indices, keys = job.indices[start:stop], job.keys[start:stop]
            try:
                pieces[number] = self.make_piece(job.source, indices, keys, span(start, stop), context)
            except KeyboardInterrupt:  # with no workers, this is the main thread
                raise
            except BaseException as error:
                pieces[number] = error
            if next(finished) == count:
                batch.settle(self._finish, job, pieces, context)

        for number in range(count):
            self.threads.post(partial(work, number))
        return batch

    def _finish(self, job: Job, pieces: list[Any], context: Context) -> LoadedBatch:
        if self.threads.stopped:
            raise CancelledError
        for piece in pieces:
            if isinstance(piece, BaseException):
                raise piece
        chunk, unfilled, on_error = Chunk.merge(pieces), False, self.stats.on_error
        if chunk.failures and not isinstance(job.source, AlreadyRead):
            chunk.failures = [failure.named(job.place(failure.slot)[1]) for failure in chunk.failures]
        if chunk.failures and self.replaces and (on_error == "replace" or not chunk):
            # A substitute that fails too is reported when its own turn comes, so not here.
            slots = sorted({failure.slot for failure in chunk.failures})
            found = [self._substitute(job, slot, context) for slot in (slots if on_error == "replace" else slots[:1])]
            chunk, unfilled = Chunk.merge([chunk, *filter(None, found)]), not all(found)
        if not chunk or unfilled or (chunk.failures and on_error == "raise"):
            return LoadedBatch(None, 0, job.after, job.last, chunk.failures, chunk.costs, unfilled)
        take_turn()
        started = time.perf_counter()
        if self.collate_fn is None and self.as_torch:
            data = collate_as_torch(chunk, context.destination)
        elif self.collate_fn is None or self._padding:
            data = (self._padding or collate)(chunk, self.plan.schema, context.destination)
        else:
            data = self.collate_fn(chunk.samples())
        data = self.transfer.send(data, chunk.keys, job.keys, context.destination.pinned)
        chunk.costs.spent("batching", time.perf_counter() - started)
        return LoadedBatch(data, len(chunk), job.after, job.last, chunk.failures, chunk.costs)

    def _substitute(self, job: Job, slot: int, context: Context) -> Chunk | None:
        tried: set[tuple[Source, int]] = set()
        for source, index in job.substitutes(job, slot):
            if (source, index) not in tried:
                tried.add((source, index))
                if found := self.make_piece(source, np.array([index]), job.keys[[slot]], np.array([slot]), context):
                    return found
        return None
