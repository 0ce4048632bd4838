"""Planning the batches of a stream."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial

from pixelpipe.chunks.chunk import Chunk
from pixelpipe.loader.assembly import Assembler
from pixelpipe.loader.jobs import SUBSTITUTES, Job, Substitutes, from_source
from pixelpipe.loader.schedule import Schedule
from pixelpipe.loader.sifting import Crew, Sifter, requests
from pixelpipe.loader.state import Cursor, Progress
from pixelpipe.order.indices import span
from pixelpipe.sources.base import Source
from pixelpipe.sources.blocks import AlreadyRead

_RESERVE = 128  # samples


class Streams:
    """Keeps a stream open from one epoch to the next, if it goes on there."""

    def __init__(self) -> None:
        self._paused: dict[int, Sifter] = {}  # by process, since a fork has none of its threads
        self._closer: object = None

    def jobs(self, crew: Crew, schedule: Schedule, start: Progress) -> Generator[Job, None, None]:
        # Another rank's state has no cursor for this one, which then counts its way to the same step.
        cursor = start.cursors.get(schedule.place.rank, Cursor(taken=start.position * schedule.choice.batch_size))
        sifter = self._paused.pop(os.getpid(), None)
        if sifter is not None and (sifter.schedule, sifter.cursor) != (schedule, cursor):
            sifter.close()
            sifter = None
        sifter = sifter or Sifter(crew, schedule, start.epoch, cursor)
        sifter.crew = crew
        with ExitStack() as stack:
            stack.callback(sifter.close)
            for job in _jobs(sifter, start):
                if job.last and schedule.since is not None:
                    sifter.pause()
                    stack.pop_all()
                    self._paused[os.getpid()] = sifter
                    self._closer = self._closer or weakref.finalize(self, _close, self._paused)
                yield job


def _close(paused: dict[int, Sifter]) -> None:
    if os.getpid() in paused:
        paused.pop(os.getpid()).close()


def _jobs(sifter: Sifter, start: Progress) -> Iterator[Job]:
    schedule, assembler, name = sifter.schedule, sifter.crew.assembler, sifter.crew.tally.origin
    limit, previous = schedule.choice.steps_per_epoch, None
    reserve = cache(partial(_top, assembler, schedule, start.epoch))
    # Batches to look ahead: for substitutes, or else to know which is the last.
    ahead = -(-SUBSTITUTES // schedule.choice.batch_size) if assembler.replaces else int(limit is None)
    for step in itertools.count(start.position + 1):
        if (chunk := sifter.take(ahead)) is None:
            return
        source, last = AlreadyRead(name, chunk, len(chunk)), not sifter.coming if limit is None else step >= limit
        substitutes: Substitutes = from_source
        if assembler.replaces:
            substitutes = partial(_substitutes, previous, [batch for batch, _ in sifter.coming], reserve)
        after = Progress(start.epoch, step, {schedule.place.rank: sifter.cursor})
        yield Job(source, chunk.slots, chunk.keys, after, last, substitutes)
        if last:
            return
        previous = source if schedule.edition == 1 else None


def _substitutes(
    previous: Source | None, following: Sequence[Chunk], reserve: Callable[[], list[Chunk]], job: Job, slot: int
) -> Iterator[tuple[Source, int]]:
    """From the batch itself, then from those that follow it, then from the top of the stream.

    The first edition turns to the batch before, which a resumed run does not have.
    """

    def rows(chunks: Sequence[Chunk]) -> Iterator[tuple[Source, int]]:
        for chunk in chunks:
            yield from zip(itertools.repeat(AlreadyRead(job.source.info.name, chunk, len(chunk))), range(len(chunk)))

    half = SUBSTITUTES if previous is None else SUBSTITUTES // 2
    yield from from_source(job, slot, range(half))
    if previous is not None:
        yield from ((previous, job.choose(slot, attempt, len(previous))) for attempt in range(half, SUBSTITUTES))
    yield from rows(following)
    yield from rows(reserve())


def _top(assembler: Assembler, schedule: Schedule, epoch: int) -> list[Chunk]:
    """The stream's first samples, read afresh by the worker that needs them."""
    found: list[Chunk] = []
    with closing(requests(assembler.plan, schedule, epoch, Cursor())) as pieces:
        while (room := _RESERVE - sum(map(len, found))) and (request := next(pieces)[1]) is not None:
            piece = assembler.sift_here(*request)
            found.append(piece.take(span(0, min(len(piece), room))))
            found[-1].slots = span(0, len(found[-1]))
    return found
