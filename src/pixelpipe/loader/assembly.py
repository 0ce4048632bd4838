"""Making a batch: its pieces in parallel, and then whatever needs them all."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from pixelpipe.chunks.buffers import BufferPool, Destination
from pixelpipe.chunks.chunk import Chunk, Costs
from pixelpipe.chunks.collate import collate
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.failures import Failure
from pixelpipe.chunks.padding import Padding
from pixelpipe.image.read_ahead import take_turn
from pixelpipe.loader.device import Delivery
from pixelpipe.loader.jobs import Job
from pixelpipe.loader.threads import Threads, settle
from pixelpipe.order.indices import span
from pixelpipe.order.keys import Ints, derive
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.base import Source
from pixelpipe.sources.blocks import AlreadyRead

Make = Callable[[Source, Ints, Ints, Ints | None, Context], Chunk]


@dataclass
class Made:
    batch: Any
    size: int
    failures: list[Failure]
    costs: Costs
    unfilled: bool  # a slot had to be filled, and no substitute could be loaded


@dataclass(frozen=True)
class Assembler:
    threads: Threads
    make: Make
    plan: Plan
    piece_size: int
    pool: BufferPool
    on_error: str
    never_empty: bool  # a rank that skipped a whole batch would leave the others waiting
    collate_fn: Callable[[list[Any]], Any] | None
    delivery: Delivery

    @property
    def replaces(self) -> bool:
        """Whether a bad sample may need a substitute."""
        return self.on_error == "replace" or (self.on_error == "skip" and self.never_empty)

    @cached_property
    def _padding(self) -> Padding | None:
        return Padding.of(self.collate_fn)

    def sift_here(self, source: Source, indices: Ints, keys: Ints) -> Chunk:
        return self._piece(source, indices, keys, None, Context(cancel=self.threads.cancel))

    def sift(self, source: Source, indices: Ints, keys: Ints) -> Future[Chunk]:
        sifted: Future[Chunk] = Future()
        self.threads.post(partial(settle, sifted, self.sift_here, source, indices, keys))
        return sifted

    def _piece(self, source: Source, indices: Ints, keys: Ints, slots: Ints | None, context: Context) -> Chunk:
        if self.threads.stopped:
            raise CancelledError
        return self.make(source, indices, keys, slots, context)

    def start(self, job: Job) -> Future[Made]:
        """The batch is finished by whichever worker completes its last piece, so no worker waits for another."""
        size = len(job.indices)
        count = -(-size // self.piece_size)
        padding = self._padding
        rows = size if self.collate_fn is None or padding else 0
        context = Context(Destination(self.pool, rows, padding.multiple if padding else 0), self.threads.cancel)
        made: Future[Made] = Future()
        pieces: list[Any] = [None] * count
        finished = itertools.count(1)

        def work(number: int) -> None:
            slots = span(size * number // count, size * (number + 1) // count)
            try:
                pieces[number] = self._piece(job.source, job.indices[slots], job.keys[slots], slots, context)
            except KeyboardInterrupt:  # with no workers, this is the main thread
                raise
            except BaseException as error:
                pieces[number] = error
            if next(finished) == count:
                settle(made, self._finish, job, pieces, context)

        for number in range(count):
            self.threads.post(partial(work, number))
        return made

    def _finish(self, job: Job, pieces: list[Any], context: Context) -> Made:
        if self.threads.stopped:
            raise CancelledError
        for piece in pieces:
            if isinstance(piece, BaseException):
                raise piece
        chunk, unfilled = Chunk.merge(pieces), False
        if not isinstance(job.source, AlreadyRead):
            chunk.failures = [f.named(int(job.indices[f.slot])) for f in chunk.failures]
        if chunk.failures and self.replaces and (self.on_error == "replace" or not chunk):
            slots = sorted({failure.slot for failure in chunk.failures})
            chunk, unfilled = self._replace(job, chunk, slots if self.on_error == "replace" else slots[:1], context)
        if not chunk or unfilled or (chunk.failures and self.on_error == "raise"):
            return Made(None, 0, chunk.failures, chunk.costs, unfilled)
        take_turn()
        started = time.perf_counter()
        batch = (
            (self._padding or collate)(chunk, self.plan.schema, context.destination)
            if self.collate_fn is None or self._padding
            else self.collate_fn(chunk.samples())
        )
        batch = self.delivery.send(batch, chunk.keys, derive(int(job.keys[0]), "batch"))
        chunk.costs.spent("batching", time.perf_counter() - started)
        return Made(batch, len(chunk), chunk.failures, chunk.costs, False)

    def _replace(self, job: Job, chunk: Chunk, slots: list[int], context: Context) -> tuple[Chunk, bool]:
        """Fill the slots. A substitute that fails too is reported when its own turn comes, so not here."""
        found = [self._substitute(job, slot, context) for slot in slots]
        return Chunk.merge([chunk, *filter(None, found)]), not all(found)

    def _substitute(self, job: Job, slot: int, context: Context) -> Chunk | None:
        tried: set[tuple[Source, int]] = set()
        for source, index in job.substitutes(job, slot):
            if (source, index) not in tried:
                tried.add((source, index))
                if found := self._piece(source, np.array([index]), job.keys[[slot]], np.array([slot]), context):
                    return found
        return None
