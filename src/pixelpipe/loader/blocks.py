"""Reading a rank's share of a stream: block after block, and with `steps_per_epoch`, lap after lap."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from pixelpipe.loader.schedule import Schedule
from pixelpipe.loader.state import Cursor
from pixelpipe.order.keys import derive
from pixelpipe.sources.base import Share, Source
from pixelpipe.sources.node import Node
from pixelpipe.sources.reading import blocks_of

_REMEMBERED = 4096  # items, beside those of the two latest blocks


class Block(NamedTuple):
    lap: int
    number: int
    share: Share
    items: Source | None  # None after a lap's last


class Blocks:
    """If the stream goes on in the next epoch, this stays open, and remembers the blocks that were read ahead.

    An iterable cannot skip, so opening it again in each epoch would read all earlier epochs again.
    """

    def __init__(self, node: Node, schedule: Schedule, epoch: int, start: Cursor) -> None:
        self._schedule = schedule
        self._coming = _read(node, schedule, epoch if schedule.since is None else schedule.since, start)
        self._recent: deque[Block] = deque()
        self._held = 0

    def holds(self, schedule: Schedule, start: Cursor) -> bool:
        return schedule == self._schedule and any(block[:2] == start[:2] for block in self._recent)

    def starting_at(self, start: Cursor) -> Iterator[Block]:
        self.forget_before(start)
        yield from list(self._recent)
        for block in self._coming:
            if self._schedule.since is not None:
                while len(self._recent) > 1 and self._held - _size(self._recent[-1]) > _REMEMBERED:
                    self._held -= _size(self._recent.popleft())
                self._recent.append(block)
                self._held += _size(block)
            yield block

    def forget_before(self, cursor: Cursor) -> None:
        while self._recent and self._recent[0][:2] < cursor[:2]:
            self._held -= _size(self._recent.popleft())

    def close(self) -> None:
        self._coming.close()


def _size(block: Block) -> int:
    return 0 if block.items is None else len(block.items)


def _read(node: Node, schedule: Schedule, epoch: int, start: Cursor) -> Generator[Block, None, None]:
    place, choice = schedule.place, schedule.choice
    endless = choice.steps_per_epoch is not None
    ours = Share(place.rank, place.world, 0, choice.shuffle, schedule.window, True, endless, schedule.mix)
    ours = replace(ours, by_shard=schedule.edition > 1)
    for lap in itertools.count(start.lap) if endless else [start.lap]:
        share = replace(ours, key=derive(schedule.seed, epoch, "stream", lap))
        number = start.block if lap == start.lap else 0
        with closing(blocks_of(node, share)) as blocks:
            for fetch in itertools.islice(blocks, number, None):
                yield Block(lap, number, share, fetch())
                number += 1
        yield Block(lap, number, share, None)
