"""Batches that are not all of one size, as groups and batch samplers make them, and how ranks share them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from pixelpipe.order.indices import span
from pixelpipe.order.keys import fold
from pixelpipe.order.orders import Lanes, Order, WeightedLanes
from pixelpipe.order.steps import Steps
from pixelpipe.types import Ints


@dataclass(frozen=True)
class ListedOrder:
    """An order that is written out. With `edges` it is cut into runs, and no batch may hold samples of two runs.

    If it rearranges an order in `lanes`, `places` are its samples' positions in that.
    """

    indices: Ints
    edges: Ints | None = None  # (runs + 1)
    lanes: Lanes | WeightedLanes | None = None
    places: Ints | None = None

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, positions: Ints) -> Ints:
        return self.indices[positions]

    def needed(self, positions: Ints) -> list[int]:
        if self.lanes is None or self.places is None:
            return list(self.indices[positions].tolist())
        return self.lanes.needed(self.places[positions])

    def resized(self, size: int) -> ListedOrder:
        """Cut short, or repeated from its start."""
        places = None if self.places is None else np.resize(self.places, size)
        return ListedOrder(np.resize(self.indices, size), None, self.lanes, places)


def group_into_runs(order: Order, groups: Ints, length: int, key: int | None, only_full: bool) -> ListedOrder:
    """Gathers each group's samples into runs of `length`. `groups` has the group of each index.

    A group's last run also takes its remainder, so that a short batch has a full one to borrow from; `only_full` leaves
    that out. The runs are permuted by `key`, or else go by their first sample. An order in lanes is grouped within each
    window, and the windows keep their order.
    """
    positions = np.arange(len(order))
    if not len(order):
        return ListedOrder(positions, np.zeros(1, np.int64))
    indices, lanes = order[positions], order if isinstance(order, Lanes | WeightedLanes) else None
    windows = np.zeros(len(order), np.int64) if lanes is None else lanes.windows(positions)
    cells = windows * (int(groups.max()) + 1) + groups[indices]
    by_cell = np.argsort(cells, kind="stable")
    sizes = np.unique(cells, return_counts=True)[1]  # (cells)
    counts = np.maximum(1, sizes // length)  # (cells), of runs
    starts = np.repeat(np.cumsum(sizes) - sizes, counts) + length * _count_up(counts)  # (runs), in by_cell
    firsts = by_cell[starts]
    chosen = np.lexsort((firsts if key is None else fold(key, firsts), windows[firsts]))
    lengths = np.diff(starts, append=len(order))[chosen]
    if only_full:
        lengths = lengths // length * length
    places = by_cell[np.repeat(starts[chosen], lengths) + _count_up(lengths)]
    return ListedOrder(indices[places], np.concatenate([[0], np.cumsum(lengths)]), lanes, places)


class ListedSteps:
    """Like `Steps`, but over a list of batches: at step s, rank r takes batch `s * world + r`.

    If the last step has too few, batches near the end are halved until every rank has one.
    """

    def __init__(self, starts: Ints, stops: Ints, world: int, drop_last: bool) -> None:
        self._world = world
        if drop_last:
            starts, stops = starts[: len(starts) // world * world], stops[: len(starts) // world * world]
        for _ in range(-len(starts) % world):
            if not len(divisible := np.flatnonzero(stops - starts > 1)[-world:]):
                break
            longest = divisible[np.argmax((stops - starts)[divisible])]
            middle = (starts[longest] + stops[longest] + 1) // 2
            starts, stops = np.insert(starts, longest + 1, middle), np.insert(stops, longest, middle)
        self._starts, self._stops = starts, stops

    @classmethod
    def whole(cls, edges: Ints, start: int, world: int, drop_last: bool) -> ListedSteps:
        """From position `start` on, each run is one rank's batch."""
        edges = _from(edges, start)
        return cls(edges[:-1], edges[1:], world, drop_last)

    @classmethod
    def shared(cls, edges: Ints, start: int, batch_size: int, world: int, drop_last: bool) -> ListedSteps:
        """From position `start` on, each run is cut into steps and shared among the ranks, as an epoch is."""

        @cache
        def cut(length: int) -> Ints:  # (batches, 2)
            steps = Steps(0, length, batch_size, world, drop_last)
            parts = [steps.positions(step, rank) for step in range(len(steps)) for rank in range(world)]
            return np.array([(part[0], part[-1] + 1) for part in parts if len(part)], np.int64).reshape(-1, 2)

        def over(edges: Ints) -> ListedSteps:
            parts = [cut(length) for length in np.diff(edges).tolist()]
            bounds = np.concatenate([cut(0), *parts]) + np.repeat(edges[:-1], list(map(len, parts)))[:, None]
            return cls(bounds[:, 0], bounds[:, 1], world, drop_last)

        # After a step of these ranks, go on as they would have. Anywhere else, cut what is left afresh.
        epoch = over(edges)
        done = int(np.searchsorted(epoch._stops, start, side="right"))
        if done % world == 0 and (epoch._stops[done - 1] if done else 0) == start:
            return cls(epoch._starts[done:], epoch._stops[done:], world, drop_last)
        return over(_from(edges, start))

    def edge(self, step: int) -> int:
        """The position that has been reached after `step` steps, for at least one."""
        return int(self._stops[min(step * self._world, len(self._stops)) - 1])

    def positions(self, step: int, rank: int) -> Ints:
        batch = step * self._world + rank
        return span(int(self._starts[batch]), int(self._stops[batch]))

    def taken_by(self, rank: int) -> int:
        return len(range(rank, len(self._starts), self._world))

    @property
    def uneven(self) -> bool:
        return len(self._starts) % self._world > 0


def _from(edges: Ints, start: int) -> Ints:
    return np.concatenate([[start], edges[edges > start]])


def _count_up(counts: Ints) -> Ints:
    """0 to count - 1 for each count, joined."""
    return np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
