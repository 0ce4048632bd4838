"""Planning the batches of a stream, and agreeing among ranks on when it ends."""

from __future__ import annotations

import itertools
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import torch
import torch.distributed as dist

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.loader.jobs import Job, Schedule
from pixelpipe.loader.state import Cursor, Progress
from pixelpipe.loader.tally import Tally
from pixelpipe.order.indices import span
from pixelpipe.order.keys import Ints, derive
from pixelpipe.sources.base import Share, Source
from pixelpipe.sources.node import Node
from pixelpipe.sources.reading import AlreadyRead, block_keys, blocks_of


@dataclass(frozen=True)
class StreamPlan:
    """Samples are sifted (read, and put through the stages up to the last filter) and then regrouped into batches.

    Images stay encoded while they are sifted, unless a stage looks at them.
    """

    node: Node
    schedule: Schedule
    sift: Callable[[Source, Ints, Ints], Future[Chunk]]
    tally: Tally
    piece_size: int
    in_flight: int

    def jobs(self, start: Progress) -> Generator[Job, None, None]:
        limit, name, spare = self.schedule.steps_per_epoch, self.node.source.info.name, None
        with closing(self._batches(start)) as batches:
            following = next(batches, None)
            for step in itertools.count(start.position + 1):
                if following is None:
                    return
                (chunk, cursor), following = following, None if limit and step >= limit else next(batches, None)
                source = AlreadyRead(name, chunk, len(chunk))
                after = Progress(start.epoch, step, {self.schedule.place.rank: cursor})
                yield Job(source, chunk.slots, chunk.keys, after, following is None, spare)
                spare = source

    def _batches(self, start: Progress) -> Generator[tuple[Chunk, Cursor], None, None]:
        size = self.schedule.batch_size
        cursor = start.cursors.get(self.schedule.place.rank)
        # Another rank's state has no cursor for this one, which then counts its way to the same step.
        skip = start.position * size if cursor is None else cursor.taken
        parts: list[Chunk] = []
        count = 0
        with closing(self._sifted(start.epoch, cursor or Cursor())) as pieces:
            for origin, piece in pieces:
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
        if parts and cursor is not None and not self.schedule.drop_last:
            yield Chunk.merge(parts), cursor

    def _sifted(self, epoch: int, start: Cursor) -> Generator[tuple[Cursor, Chunk], None, None]:
        for lap in itertools.count(start.lap):
            found, pending = 0, deque[tuple[Cursor, Future[Chunk]]]()
            with closing(self._pieces(epoch, start)) as pieces:
                while True:
                    pending.extend(itertools.islice(pieces, self.in_flight - len(pending)))
                    if not pending:
                        break
                    origin, future = pending.popleft()
                    piece = future.result()
                    self.tally.note(piece.failures, piece.costs)
                    found += len(piece)
                    yield origin, piece
            if self.schedule.steps_per_epoch is None:
                return
            if not found and start == Cursor(lap):
                raise ValueError(
                    f"rank {self.schedule.place.rank}'s share of {self.node.source.info.name} holds no samples, "
                    "so it cannot run steps_per_epoch steps"
                )
            start = Cursor(lap + 1)

    def _pieces(self, epoch: int, start: Cursor) -> Generator[tuple[Cursor, Future[Chunk]], None, None]:
        plan = self.schedule
        key = derive(plan.seed, epoch, "stream", start.lap)
        share = Share(
            plan.place.rank,
            plan.place.world,
            key,
            plan.shuffle,
            plan.window,
            run_ahead=True,
            endless=plan.steps_per_epoch is not None,
        )
        with closing(blocks_of(self.node, share)) as blocks:
            for number, fetch in itertools.islice(enumerate(blocks), start.block, None):
                block = fetch()
                for first in range(start.item if number == start.block else 0, len(block), self.piece_size):
                    indices = span(first, min(first + self.piece_size, len(block)))
                    yield (
                        Cursor(start.lap, number, first),
                        self.sift(block, indices, block_keys(share, number, indices)),
                    )


_groups: dict[Any, Any] = {}
_LEFT_OVER = (
    "another rank's share of the stream has ended, so this rank leaves the rest of its own unseen in this epoch: "
    "for exact epochs, give the shards' counts, and choose samples with .subset"
)


def in_step(batches: Iterator[tuple[Job, Any]]) -> Iterator[tuple[Job, Any]]:
    """The same batches, ending on every rank when the first runs out. Each job gets all ranks' cursors."""
    # A group of its own, so that it cannot be confused with the model's collectives.
    if dist.group.WORLD not in _groups:
        _groups.clear()
        _groups[dist.group.WORLD] = dist.new_group(backend="gloo")
    group = _groups[dist.group.WORLD]
    while True:
        item = next(batches, None)
        left = 0 if item is None else 1 if item[0].last else 2
        ours = torch.tensor(
            [left, *(Cursor() if item is None else item[0].after.cursors[dist.get_rank()])], device="cpu"
        )
        gathered = [torch.empty_like(ours) for _ in range(dist.get_world_size())]
        dist.all_gather(gathered, ours, group=group)
        rows = [row.tolist() for row in gathered]
        if (left := min(row[0] for row in rows)) < int(ours[0]):
            warnings.warn(_LEFT_OVER, stacklevel=4)
        if item is None or left == 0:
            return
        after = replace(item[0].after, cursors={rank: Cursor(*row[1:]) for rank, row in enumerate(rows)})
        yield replace(item[0], after=after, last=left == 1), item[1]
        if left == 1:
            return
