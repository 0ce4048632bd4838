"""Cuts a rank's share of a stream into batches.

Workers read it in pieces and run the stages up to the last filter, and the samples that are left are regrouped. Images
stay encoded until then, unless one of those stages looks at them.
"""

from __future__ import annotations

import itertools
import logging
import os
import weakref
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.chunks.context import Context
from pixelpipe.loader.assembly import Assembler
from pixelpipe.loader.outcome import Outcome
from pixelpipe.loader.state import Cursor
from pixelpipe.order.indices import span
from pixelpipe.order.keys import derive
from pixelpipe.order.permutation import permuted
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.base import Share, Source
from pixelpipe.sources.blocks import block_keys, blocks_of
from pixelpipe.types import Ints

_log = logging.getLogger("pixelpipe")

# What is shuffled together after filtering, for each shard of the window; checkpoints count in these.
_POOLED_SAMPLES, _POOLED_ITEMS = 128, 2
_LONG_SKIP = 100_000  # samples
_RESERVE = 128  # samples

Request = tuple[Source, Ints, Ints]  # a block, and some of its items with their keys
Pieces = Iterator[tuple[Cursor, Chunk | None]]  # each with where it begins; None after a lap's last


class StreamOrder(NamedTuple):
    """All that decides a rank's batches of one stream."""

    share: Share  # each lap gives it a key
    seed: int
    first_epoch: int
    batch_size: int
    drop_last: bool


class StreamWorkers:
    """The workers and counters of one pass over a stream."""

    def __init__(self, assembler: Assembler) -> None:
        self.assembler = assembler
        self.stats = assembler.stats
        self.in_flight = assembler.threads.count + 1  # pieces

    def submit(self, request: Request) -> Outcome[Chunk]:
        """Has a worker read and filter a piece."""
        piece: Outcome[Chunk] = Outcome()
        self.assembler.threads.post(partial(piece.settle, self._read, request))
        return piece

    def first_samples(self, order: StreamOrder) -> list[Chunk]:
        """The top of the stream, read afresh by the calling thread."""
        found: list[Chunk] = []
        with closing(_requests(self.assembler.plan, order, Cursor())) as requests:
            while (room := _RESERVE - sum(map(len, found))) and (request := next(requests)[1]) is not None:
                piece = self._read(request)
                found.append(piece.take(span(0, min(len(piece), room))))
                found[-1].slots = span(0, len(found[-1]))
        return found

    def _read(self, request: Request) -> Chunk:
        return self.assembler.make_piece(*request, None, Context(cancel=self.assembler.threads.cancel))


class StreamBatcher:
    """The batches after `start`, each with the cursor after it. It may pause, and go on with other `workers`."""

    def __init__(self, workers: StreamWorkers, order: StreamOrder, start: Cursor) -> None:
        self.workers, self.order = workers, order
        self.cursor = start  # after the last batch that was taken
        self.coming: deque[tuple[Chunk, Cursor]] = deque()
        self._requests = _requests(workers.assembler.plan, order, start)
        self._pending: deque[tuple[Cursor, Outcome[Chunk] | None]] = deque()
        self._rest = self._batches(start)

    def take(self, ahead: int) -> Chunk | None:
        """The next batch, once the `ahead` after it are `coming`, or all that there are."""
        self.coming.extend(itertools.islice(self._rest, max(0, 1 + ahead - len(self.coming))))
        if not self.coming:
            return None
        chunk, self.cursor = self.coming.popleft()
        return chunk

    def pause(self) -> None:
        """Lets the workers finish what they have begun."""
        for _, outcome in self._pending:
            if outcome is not None:
                outcome.wait()

    def close(self) -> None:
        self._rest.close()
        self._requests.close()

    def _batches(self, cursor: Cursor) -> Generator[tuple[Chunk, Cursor], None, None]:
        size = self.order.batch_size
        parts: list[Chunk] = []
        count, skip, pieces = 0, cursor.taken, self._filtered(cursor)
        if skip > _LONG_SKIP:
            _log.warning("reading past %d samples of %s, to find this rank's place", skip, self.workers.stats.origin)
        for origin, piece in _shuffled_pools(pieces, self.order) if self.order.share.mix else pieces:
            if piece is None:
                continue
            row, skip = min(skip, len(piece)), max(0, skip - len(piece))
            while row < len(piece):
                stop = min(len(piece), row + size - count)
                parts.append(piece.take(span(row, stop)))
                parts[-1].slots = span(count, count + stop - row)
                count, row = count + stop - row, stop
                item = int(piece.slots[stop - 1])
                cursor = origin._replace(item=origin.item + item, taken=int((piece.slots[:stop] == item).sum()))
                if count == size:
                    yield Chunk.merge(parts), cursor
                    parts, count = [], 0
        if parts and not self.order.drop_last:
            yield Chunk.merge(parts), cursor

    def _filtered(self, start: Cursor) -> Pieces:
        lap_has_samples, pending, share = (start.block, start.item) != (0, 0), self._pending, self.order.share
        while True:
            workers = self.workers
            for origin, request in itertools.islice(self._requests, max(0, workers.in_flight - len(pending))):
                pending.append((origin, None if request is None else workers.submit(request)))
            if not pending:
                return
            origin, outcome = pending.popleft()
            piece = None if outcome is None else outcome.result()
            if piece is not None:
                workers.stats.add(piece.failures, piece.costs)
            elif share.endless and not lap_has_samples:
                raise ValueError(
                    f"rank {share.rank}'s share of {workers.stats.origin} holds no samples, "
                    "so it cannot run steps_per_epoch steps"
                )
            lap_has_samples = piece is not None and (lap_has_samples or len(piece) > 0)
            yield origin, piece


class PausedStream:
    """Keeps a batcher open from one epoch to the next, and closes it with the Loader.

    An iterable cannot skip, so starting it again for each epoch would read all earlier epochs again.
    """

    def __init__(self) -> None:
        self._by_process: dict[int, StreamBatcher] = {}  # a fork has none of its parent's threads
        weakref.finalize(self, _close_paused, self._by_process)

    def __reduce__(self) -> tuple[object, ...]:
        return PausedStream, ()

    def keep(self, batcher: StreamBatcher) -> None:
        batcher.pause()
        self._by_process[os.getpid()] = batcher

    def resume(self, workers: StreamWorkers, order: StreamOrder, cursor: Cursor) -> StreamBatcher:
        """The batcher that was kept, if it stands at this place; or else a new one."""
        batcher = self._by_process.get(os.getpid())
        if batcher is None or (batcher.order, batcher.cursor) != (order, cursor):
            _close_paused(self._by_process)
            return StreamBatcher(workers, order, cursor)
        batcher.workers = workers
        return self._by_process.pop(os.getpid())


def _close_paused(by_process: dict[int, StreamBatcher]) -> None:
    if os.getpid() in by_process:
        by_process.pop(os.getpid()).close()


def _requests(plan: Plan, order: StreamOrder, start: Cursor) -> Generator[tuple[Cursor, Request | None], None, None]:
    """The pieces to read, and None after each lap. With `steps_per_epoch`, one lap follows another."""
    for lap in itertools.count(start.lap) if order.share.endless else [start.lap]:
        share = replace(order.share, key=derive(order.seed, order.first_epoch, "stream", lap))
        share = share if share.number is None else replace(share, number=order.first_epoch + lap)
        with closing(blocks_of(plan.filtering, share)) as blocks:
            for number, fetch in itertools.islice(enumerate(blocks), start.block, None):
                block = fetch()
                for first in range(start.item if number == start.block else 0, len(block), plan.piece_size):
                    indices = span(first, min(first + plan.piece_size, len(block)))
                    yield Cursor(lap, number, first), (block, indices, block_keys(share, number, indices))
        yield Cursor(lap), None
        start = Cursor()


def _shuffled_pools(pieces: Pieces, order: StreamOrder) -> Pieces:
    """Pools of whole items, each shuffled. A pool counts as one item, so a cursor says how much of it was taken."""
    least_samples, least_items = _POOLED_SAMPLES * order.share.window, _POOLED_ITEMS * order.share.window
    parts: list[Chunk] = []
    first, samples, items = Cursor(), 0, 0

    def shuffled() -> Chunk:
        pool = Chunk.merge(parts)
        parts.clear()
        return pool.take(permuted(len(pool), derive(order.seed, int(pool.keys[0]), "pool", *first)))

    for origin, piece in pieces:
        row = 0
        while piece is not None and row < len(piece):
            if not parts:
                first, samples, items = origin._replace(item=origin.item + int(piece.slots[row])), 0, 0
            ends = np.flatnonzero(np.diff(piece.slots[row:], append=-1)) + 1  # of each item, from `row`
            filled_by = max(int(np.searchsorted(ends, least_samples - samples)), least_items - items - 1)  # an item
            taken = int(ends[min(filled_by, len(ends) - 1)])
            parts.append(piece.take(span(row, row + taken)))
            parts[-1].slots = np.zeros(taken, np.int64)
            row, samples, items = row + taken, samples + taken, items + len(ends)
            if filled_by < len(ends):
                yield first, shuffled()
        if piece is None and parts:
            yield first, shuffled()
