"""Cutting a rank's share of a stream into batches.

Samples are sifted (read, and put through the stages up to the last filter) and then regrouped. Images stay encoded
while they are sifted, unless a stage looks at them.
"""

from __future__ import annotations

import itertools
import logging
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.loader.assembly import Assembler
from pixelpipe.loader.schedule import Schedule
from pixelpipe.loader.state import Cursor
from pixelpipe.loader.tally import Tally
from pixelpipe.order.indices import span
from pixelpipe.order.keys import Ints, derive
from pixelpipe.order.permutation import Permutation
from pixelpipe.pipes.plan import Plan
from pixelpipe.sources.base import Share, Source
from pixelpipe.sources.blocks import block_keys, blocks_of

_log = logging.getLogger("pixelpipe")

# What is shuffled together after sifting, for each shard of the window; checkpoints count in these.
_POOLED_SAMPLES, _POOLED_ITEMS = 128, 2
_LONG_SKIP = 100_000  # samples

Request = tuple[Source, Ints, Ints]  # a block, and some of its items with their keys
Pieces = Iterator[tuple[Cursor, Chunk | None]]  # each with where it begins; None after a lap's last


def requests(
    plan: Plan, schedule: Schedule, epoch: int, start: Cursor
) -> Generator[tuple[Cursor, Request | None], None, None]:
    """The pieces to sift, and None after each lap. With `steps_per_epoch`, one lap follows another."""
    place, choice = schedule.place, schedule.choice
    endless, since = choice.steps_per_epoch is not None, epoch if schedule.since is None else schedule.since
    ours = Share(place.rank, place.world, 0, choice.shuffle, schedule.window, True, endless, schedule.mix)
    ours = replace(ours, by_shard=schedule.edition > 1)
    for lap in itertools.count(start.lap) if endless else [start.lap]:
        share = replace(ours, key=derive(schedule.seed, since, "stream", lap))
        with closing(blocks_of(plan.sifting, share)) as blocks:
            for number, fetch in itertools.islice(enumerate(blocks), start.block, None):
                block = fetch()
                for first in range(start.item if number == start.block else 0, len(block), plan.piece_size):
                    indices = span(first, min(first + plan.piece_size, len(block)))
                    yield Cursor(lap, number, first), (block, indices, block_keys(share, number, indices))
        yield Cursor(lap), None
        start = Cursor()


class Crew(NamedTuple):
    """What one iteration sifts with."""

    assembler: Assembler
    tally: Tally
    in_flight: int  # pieces


class Sifter:
    """The batches after `start`, each with the cursor after it. It may pause, and go on with another crew.

    An iterable cannot skip, so starting it again for each epoch would read all earlier epochs again.
    """

    def __init__(self, crew: Crew, schedule: Schedule, epoch: int, start: Cursor) -> None:
        self.crew, self.schedule = crew, schedule
        self.cursor = start  # after the last batch that was taken
        self.coming: deque[tuple[Chunk, Cursor]] = deque()
        self._requests = requests(crew.assembler.plan, schedule, epoch, start)
        self._pending: deque[tuple[Cursor, Future[Chunk] | None]] = deque()
        self._rest = self._batches(start)

    def take(self, ahead: int) -> Chunk | None:
        """The next batch, once the `ahead` after it are `coming`, or all that there are."""
        self.coming.extend(itertools.islice(self._rest, max(0, 1 + ahead - len(self.coming))))
        if not self.coming:
            return None
        chunk, self.cursor = self.coming.popleft()
        return chunk

    def pause(self) -> None:
        """Let the crew finish what it has begun."""
        wait([future for _, future in self._pending if future is not None])

    def close(self) -> None:
        self._rest.close()
        self._requests.close()

    def _batches(self, cursor: Cursor) -> Generator[tuple[Chunk, Cursor], None, None]:
        size, mix = self.schedule.choice.batch_size, self.schedule.mix
        parts: list[Chunk] = []
        count, skip, pieces = 0, cursor.taken, self._sifted(cursor)
        if skip > _LONG_SKIP:
            _log.warning("reading past %d samples of %s, to find this rank's place", skip, self.crew.tally.origin)
        for origin, piece in self._pooled(pieces) if mix else pieces:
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
        if parts and not self.schedule.choice.drop_last:
            yield Chunk.merge(parts), cursor

    def _pooled(self, pieces: Pieces) -> Pieces:
        """Shuffled pools of whole items. Each counts as one item, so a cursor says how much of it was taken."""
        window = self.schedule.window
        parts: list[Chunk] = []
        first, samples, items = Cursor(), 0, 0
        for origin, piece in pieces:
            row = 0
            while piece is not None and row < len(piece):
                if not parts:
                    first, samples, items = origin._replace(item=origin.item + int(piece.slots[row])), 0, 0
                ends = np.flatnonzero(np.diff(piece.slots[row:], append=-1)) + 1  # of each item, from `row`
                enough = max(
                    int(np.searchsorted(ends, _POOLED_SAMPLES * window - samples)), _POOLED_ITEMS * window - items - 1
                )
                taken = int(ends[min(enough, len(ends) - 1)])
                parts.append(piece.take(span(row, row + taken)))
                parts[-1].slots = np.zeros(taken, np.int64)
                row, samples, items = row + taken, samples + taken, items + len(ends)
                if enough < len(ends):
                    yield first, self._shuffled(parts, first)
                    parts = []
            if piece is None and parts:
                yield first, self._shuffled(parts, first)
                parts = []

    def _shuffled(self, parts: list[Chunk], first: Cursor) -> Chunk:
        pool, schedule = Chunk.merge(parts), self.schedule
        key = derive(schedule.seed, int(pool.keys[0]), "pool", *first)
        return pool.take(Permutation(len(pool), key)[np.arange(len(pool))])

    def _sifted(self, start: Cursor) -> Pieces:
        found, pending = (start.block, start.item) != (0, 0), self._pending
        while True:
            assembler, tally, in_flight = self.crew
            for origin, request in itertools.islice(self._requests, max(0, in_flight - len(pending))):
                pending.append((origin, None if request is None else assembler.sift(*request)))
            if not pending:
                return
            origin, future = pending.popleft()
            piece = None if future is None else future.result()
            if piece is not None:
                tally.note(piece.failures, piece.costs)
            elif not found and self.schedule.choice.steps_per_epoch:
                raise ValueError(
                    f"rank {self.schedule.place.rank}'s share of {tally.origin} holds no samples, "
                    "so it cannot run steps_per_epoch steps"
                )
            found = piece is not None and (found or len(piece) > 0)
            yield origin, piece
