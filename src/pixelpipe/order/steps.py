"""Cuts an epoch's positions into global batches, and those among ranks."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pixelpipe.order.indices import span
from pixelpipe.types import Ints


@dataclass(frozen=True)
class Steps:
    """The steps that cover positions `start` to `stop`. Each step is a run of positions, so progress is one number.

    The tail is spread evenly over the ranks. If it has fewer samples than there are ranks, it borrows from the step
    before, so that every rank still takes the last step.
    """

    start: int
    stop: int
    batch_size: int
    world: int = 1
    drop_last: bool = False
    lanes: int = 1

    def __len__(self) -> int:
        return self._count

    @cached_property
    def _count(self) -> int:
        full, tail = divmod(self.stop - self.start, self.batch_size * self.world)
        return full + (tail > 0 and not self.drop_last)

    def edge(self, step: int) -> int:
        """The position at which a step begins, or for `len(self)`, at which the last one ends."""
        edge = min(self.start + step * self.batch_size * self.world, self.stop)
        if 0 < step == self._count - 1 and self.batch_size > 1:
            return min(edge, self.stop - self.world)
        return edge

    def positions(self, step: int, rank: int) -> Ints:
        """A rank's contiguous part of the global batch. Position p is in lane `p % lanes`; the batch goes by lane."""
        first = self.edge(step)
        count = self.edge(step + 1) - first
        if self.lanes == 1:
            return first + _part(count, rank, self.world)
        leads = first + (np.arange(self.lanes) - first) % self.lanes  # each lane's first position in this step
        counts = -((leads - first - count) // self.lanes)
        if self.world % self.lanes == 0:  # ranks keep to their own lane even where lanes differ by a sample
            ranks_per_lane = self.world // self.lanes
            lane, place = divmod(rank, ranks_per_lane)
            return int(leads[lane]) + self.lanes * _part(int(counts[lane]), place, ranks_per_lane)
        ends = np.cumsum(counts)
        places = _part(count, rank, self.world)
        lanes = np.searchsorted(ends, places, side="right")
        positions: Ints = leads[lanes] + self.lanes * (places - (ends - counts)[lanes])
        return positions

    def taken_by(self, rank: int) -> int:
        """How many steps a rank takes: all, unless the last has no sample for it."""
        return len(self) - (len(self) > 0 and not len(self.positions(len(self) - 1, rank)))

    @property
    def uneven(self) -> bool:
        return len(self) > 0 and self.edge(len(self)) - self.edge(len(self) - 1) < self.world


def _part(count: int, part: int, parts: int) -> Ints:
    return span(-(-count * part // parts), -(-count * (part + 1) // parts))
