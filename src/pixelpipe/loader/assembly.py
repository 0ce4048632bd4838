"""Making a batch: its pieces in parallel, and then whatever needs them all."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, Future
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pixelpipe.chunks.buffers import BufferPool, Destination
from pixelpipe.chunks.chunk import Chunk, Costs
from pixelpipe.chunks.collate import collate
from pixelpipe.chunks.context import Context
from pixelpipe.chunks.failures import Failure
from pixelpipe.fields import Schema
from pixelpipe.loader.device import Delivery
from pixelpipe.loader.jobs import SUBSTITUTES, Job
from pixelpipe.loader.threads import Threads, settle
from pixelpipe.order.indices import span
from pixelpipe.order.keys import Ints, derive
from pixelpipe.sources.base import Source
from pixelpipe.sources.reading import AlreadyRead

Make = Callable[[Source, Ints, Ints, Ints | None, Context], Chunk]


@dataclass(frozen=True)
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
    schema: Schema
    pool: BufferPool
    piece_size: int
    on_error: str
    never_empty: bool  # a rank that skipped a whole batch would leave the others waiting
    collate_fn: Callable[[list[Any]], Any] | None
    delivery: Delivery

    def sift(self, source: Source, indices: Ints, keys: Ints) -> Future[Chunk]:
        sifted: Future[Chunk] = Future()
        context = Context(cancel=self.threads.cancel)
        self.threads.post(partial(settle, sifted, self._piece, source, indices, keys, None, context))
        return sifted

    def _piece(self, source: Source, indices: Ints, keys: Ints, slots: Ints | None, context: Context) -> Chunk:
        if self.threads.stopped:
            raise CancelledError
        return self.make(source, indices, keys, slots, context)

    def start(self, job: Job) -> Future[Made]:
        """The batch is finished by whichever worker completes its last piece, so no worker waits for another."""
        size = len(job.indices)
        count = -(-size // self.piece_size)
        context = Context(Destination(self.pool, size if self.collate_fn is None else 0), self.threads.cancel)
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
        if chunk.failures and (
            self.on_error == "replace" or (self.on_error == "skip" and self.never_empty and not chunk)
        ):
            slots = sorted({failure.slot for failure in chunk.failures})
            chunk, unfilled = self._replace(job, chunk, slots if self.on_error == "replace" else slots[:1], context)
        if not chunk or unfilled or (chunk.failures and self.on_error == "raise"):
            return Made(None, 0, chunk.failures, chunk.costs, unfilled)
        started = time.perf_counter()
        batch = (
            collate(chunk, self.schema, context.destination)
            if self.collate_fn is None
            else self.collate_fn(chunk.samples())
        )
        batch = self.delivery.send(batch, derive(int(job.keys[0]), "batch"))
        chunk.costs.spent("batching", time.perf_counter() - started)
        return Made(batch, len(chunk), chunk.failures, chunk.costs, False)

    def _replace(self, job: Job, chunk: Chunk, slots: list[int], context: Context) -> tuple[Chunk, bool]:
        """Fill the slots. A substitute that fails too is reported when its own turn comes, so not here."""
        for attempt in range(SUBSTITUTES):
            tried = [
                self._piece(*job.substitute(slot, attempt), job.keys[[slot]], np.array([slot]), context)
                for slot in slots
            ]
            chunk = Chunk.merge([chunk, *filter(None, tried)])
            slots = [slot for slot, substitute in zip(slots, tried, strict=True) if not substitute]
            if not slots:
                break
        return chunk, bool(slots)
