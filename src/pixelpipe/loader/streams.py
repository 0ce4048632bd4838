"""Planning the batches of a stream."""

from __future__ import annotations

import itertools
import logging
from collections import deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.loader.assembly import Assembler
from pixelpipe.loader.blocks import Block, Blocks
from pixelpipe.loader.jobs import SUBSTITUTES, Job, from_source
from pixelpipe.loader.schedule import Schedule
from pixelpipe.loader.state import Cursor, Progress
from pixelpipe.loader.tally import Tally
from pixelpipe.order.indices import span
from pixelpipe.order.keys import Ints, derive
from pixelpipe.order.permutation import Permutation
from pixelpipe.sources.base import Source
from pixelpipe.sources.node import Node
from pixelpipe.sources.reading import AlreadyRead, block_keys

_log = logging.getLogger("pixelpipe")

# What is shuffled together after sifting, for each shard of the window; checkpoints count in these.
_POOLED_SAMPLES, _POOLED_ITEMS = 128, 2
_RESERVE = 128  # samples
_LONG_SKIP = 100_000  # samples

Pieces = Iterator[tuple[Cursor, Chunk | None]]  # each with where it begins; None after a lap's last


@dataclass(frozen=True)
class StreamPlan:
    """Samples are sifted (read, and put through the stages up to the last filter) and then regrouped into batches.

    Images stay encoded while they are sifted, unless a stage looks at them.
    """

    node: Node
    schedule: Schedule
    start: Progress
    assembler: Assembler
    tally: Tally
    in_flight: int
    _reserve: list[list[Source]] = field(default_factory=list)

    @property
    def cursor(self) -> Cursor:
        """Another rank's state has no cursor for this one, which then counts its way to the same step."""
        counted = Cursor(taken=self.start.position * self.schedule.choice.batch_size)
        return self.start.cursors.get(self.schedule.place.rank, counted)

    def jobs(self, blocks: Blocks) -> Generator[Job, None, None]:
        limit, replaces = self.schedule.choice.steps_per_epoch, self.assembler.replaces
        ahead = -(-SUBSTITUTES // self.schedule.choice.batch_size) if replaces else 1  # batches
        batches = self._batches(blocks)
        if limit and not replaces:
            batches = itertools.islice(batches, max(0, limit - self.start.position))
        coming, previous = deque(itertools.islice(batches, ahead)), None
        for step in itertools.count(self.start.position + 1):
            coming.extend(itertools.islice(batches, 1))
            if not coming:
                return
            chunk, cursor = coming.popleft()
            source, last = self._as_source(chunk), not coming or (limit is not None and step >= limit)
            spares = partial(self._substitutes, previous, [chunk for chunk, _ in coming]) if replaces else from_source
            blocks.forget_before(cursor)
            after = Progress(self.start.epoch, step, {self.schedule.place.rank: cursor})
            yield Job(source, chunk.slots, chunk.keys, after, last, spares)
            if last:
                return
            previous = source if self.schedule.edition == 1 else None

    def _batches(self, blocks: Blocks) -> Iterator[tuple[Chunk, Cursor]]:
        size, cursor, mix = self.schedule.choice.batch_size, self.cursor, self.schedule.mix
        parts: list[Chunk] = []
        count, skip, pieces = 0, cursor.taken, self._sifted(blocks, cursor)
        if skip > _LONG_SKIP:
            _log.warning("reading past %d samples of %s, to find this rank's place", skip, self.tally.origin)
        for origin, piece in self._pooled(pieces) if mix else pieces:
            if piece is None:
                continue
            if skip:
                blocks.forget_before(origin)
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

    def _sifted(self, blocks: Blocks, start: Cursor) -> Pieces:
        started, pending = self._started(blocks, start), deque[tuple[Cursor, Future[Chunk] | None]]()
        found = start[1:3] != (0, 0)
        while True:
            pending.extend(itertools.islice(started, self.in_flight - len(pending)))
            if not pending:
                return
            origin, future = pending.popleft()
            piece = None if future is None else future.result()
            if piece is not None:
                self.tally.note(piece.failures, piece.costs)
            elif not found and self.schedule.choice.steps_per_epoch:
                raise ValueError(
                    f"rank {self.schedule.place.rank}'s share of {self.node.source.info.name} holds no samples, "
                    "so it cannot run steps_per_epoch steps"
                )
            found = piece is not None and (found or len(piece) > 0)
            yield origin, piece

    def _started(self, blocks: Blocks, start: Cursor) -> Iterator[tuple[Cursor, Future[Chunk] | None]]:
        for block in blocks.starting_at(start):
            if block.items is None:
                yield Cursor(block.lap, block.number), None
                continue
            for indices, keys in self._pieces(block, start.item if block[:2] == start[:2] else 0):
                yield Cursor(block.lap, block.number, int(indices[0])), self.assembler.sift(block.items, indices, keys)

    def _pieces(self, block: Block, start: int) -> Iterator[tuple[Ints, Ints]]:
        size, length = self.assembler.plan.piece_size, 0 if block.items is None else len(block.items)
        for first in range(start, length, size):
            indices = span(first, min(first + size, length))
            yield indices, block_keys(block.share, block.number, indices)

    def _as_source(self, chunk: Chunk) -> Source:
        return AlreadyRead(self.node.source.info.name, chunk, len(chunk))

    def _substitutes(
        self, previous: Source | None, following: Sequence[Chunk], job: Job, slot: int
    ) -> Iterator[tuple[Source, int]]:
        """From the batch itself, then from those that follow it, then from the top of the stream.

        The first edition turns to the batch before, which a resumed run does not have.
        """
        half = SUBSTITUTES if previous is None else SUBSTITUTES // 2
        yield from from_source(job, slot, range(half))
        if previous is not None:
            yield from ((previous, job.choose(slot, attempt, len(previous))) for attempt in range(half, SUBSTITUTES))
        for source in map(self._as_source, following):
            yield from ((source, row) for row in range(len(source)))
        if not self._reserve:
            self._reserve.append(list(self._top()))
        yield from ((source, row) for source in self._reserve[0] for row in range(len(source)))

    def _top(self) -> Iterator[Source]:
        """The stream's first samples, read afresh by the worker that needs them."""
        count = 0
        with closing(Blocks(self.node, self.schedule, self.start.epoch, Cursor())) as blocks:
            for block in itertools.takewhile(lambda block: block.items is not None, blocks.starting_at(Cursor())):
                for indices, keys in self._pieces(block, 0):
                    assert block.items is not None
                    piece = self.assembler.sift_here(block.items, indices, keys)
                    piece = piece.take(span(0, min(len(piece), _RESERVE - count)))
                    piece.slots, count = span(0, len(piece)), count + len(piece)
                    yield self._as_source(piece)
                    if count == _RESERVE:
                        return
