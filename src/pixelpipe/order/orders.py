"""Orders: which sample comes at each position of one pass over the data. All are pure functions of their arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from pixelpipe.order.keys import derive, fold, unit
from pixelpipe.order.permutation import Permutation
from pixelpipe.types import Floats, Ints


class Order(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, positions: Ints, /) -> Ints: ...


class Strided:
    """Every `step`-th position of another order, or of the natural one."""

    def __init__(self, size: int, order: Order | None = None, start: int = 0, step: int = 1) -> None:
        self._range = range(start, size, step)
        self._order = order

    def __len__(self) -> int:
        return len(self._range)

    def __getitem__(self, positions: Ints) -> Ints:
        positions = self._range.start + positions * self._range.step
        return positions if self._order is None else self._order[positions]


class Weighted:
    """Independent draws, with replacement. `bounds` is the running total of the weights, from 0."""

    def __init__(self, bounds: Floats, key: int) -> None:
        self._bounds = bounds
        self._key = derive(key, "draws")

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, positions: Ints) -> Ints:
        return self._draw(positions, self._bounds[:1], self._bounds[-1:])

    def _draw(self, positions: Ints, low: Floats, high: Floats) -> Ints:
        points = np.minimum(low + unit(fold(self._key, positions)) * (high - low), np.nextafter(high, 0))
        return np.searchsorted(self._bounds, points, side="right") - 1


class Lanes:
    """An order over shards that are costly to fetch, which stays the same for any number of ranks.

    The shards are permuted and laid end to end. That line is cut into equal lanes, and position p takes the next
    sample of lane `p % lanes`. Each lane is shuffled within windows of a few shards. With no key nothing is permuted.

    If a shard's samples are not adjacent, `rows` lists the samples shard by shard.
    """

    def __init__(self, sizes: Ints, key: int | None, lanes: int, window: int, rows: Ints | None = None) -> None:
        self._key = key
        self._rows = rows
        shards = np.flatnonzero(sizes)
        if key is not None:
            shards = shards[np.argsort(fold(derive(key, "shards"), shards))]  # one key's children never tie
        self.sizes = sizes[shards]  # along the line
        self._firsts = (np.cumsum(sizes) - sizes)[shards]  # each shard's first index in the source
        self._edges = np.concatenate([[0], np.cumsum(self.sizes)])  # (shards + 1), on the line
        share, extra = divmod(len(self), lanes)
        self._starts = np.arange(lanes + 1) * share + np.minimum(np.arange(lanes + 1), extra)  # (lanes + 1)
        begins = np.searchsorted(self._edges, self._starts, side="right") - 1
        # Lanes' first windows differ in length, so that they do not all download at once.
        inner = [
            self._edges[begins[lane] + window - lane * window // lanes : begins[lane + 1] : window]
            for lane in range(lanes)
        ]
        self._cuts = np.unique(np.concatenate([self._starts, *inner]))  # (windows + 1)
        self._shuffles: dict[int, Permutation] = {}

    def __len__(self) -> int:
        return int(self._edges[-1])

    def __getitem__(self, positions: Ints) -> Ints:
        places, windows = self._locate(positions)
        if self._key is not None:
            for window, rows in _groups(windows):
                places[rows] = self._cuts[window] + self._shuffle(window)[places[rows] - self._cuts[window]]
        shards = np.searchsorted(self._edges, places, side="right") - 1
        return _through(self._rows, self._firsts[shards] + places - self._edges[shards])

    def needed(self, positions: Ints) -> list[int]:
        """A sample from each shard of the windows that these positions are in, and then of their lanes' next ones."""
        now = np.unique(self._locate(positions)[1])
        following = now[~np.isin(self._cuts[now + 1], self._starts)] + 1
        windows = np.concatenate([now, following])
        lows = np.searchsorted(self._edges, self._cuts[windows], side="right") - 1
        highs = np.searchsorted(self._edges, self._cuts[windows + 1])
        spans = zip(lows, highs, strict=True)
        return [first for low, high in spans for first in _through(self._rows, self._firsts[low:high]).tolist()]

    def windows(self, positions: Ints) -> Ints:
        """The number of each position's window."""
        return self._locate(positions)[1]

    def _locate(self, positions: Ints) -> tuple[Ints, Ints]:
        offsets, lanes = np.divmod(positions, len(self._starts) - 1)
        places = self._starts[lanes] + offsets
        return places, np.searchsorted(self._cuts, places, side="right") - 1

    def _shuffle(self, window: int) -> Permutation:
        shuffle = self._shuffles.get(window)
        if shuffle is None:
            if len(self._shuffles) > 2 * len(self._starts):
                self._shuffles = {}
            size = int(self._cuts[window + 1] - self._cuts[window])
            shuffle = self._shuffles[window] = Permutation(size, derive(self._key or 0, "window", window))
        return shuffle


class WeightedLanes(Weighted):
    """Weighted draws over shards: each shard gets draws in proportion to its weight, and they are ordered in lanes."""

    def __init__(
        self, bounds: Floats, sizes: Ints, key: int, lanes: int, window: int, rows: Ints | None = None
    ) -> None:
        if rows is not None:
            bounds = np.concatenate([[0.0], np.cumsum(np.diff(bounds)[rows])])
        super().__init__(bounds, key)
        self._rows = rows
        self._shard_edges = np.concatenate([[0], np.cumsum(sizes)])
        rounding = unit(fold(derive(key, "rounding"), 0))
        draw_edges = (bounds[self._shard_edges] / bounds[-1] * len(self) + rounding).astype(np.int64)
        self._draw_edges = np.minimum(draw_edges, len(self))
        self._lanes = Lanes(np.diff(self._draw_edges), key, lanes, window)

    def __getitem__(self, positions: Ints) -> Ints:
        shards = self._shards(self._lanes[positions])
        low, high = self._bounds[self._shard_edges[shards]], self._bounds[self._shard_edges[shards + 1]]
        return _through(self._rows, self._draw(positions, low, high))

    def needed(self, positions: Ints) -> list[int]:
        firsts = self._shard_edges[self._shards(np.array(self._lanes.needed(positions)))]
        return [int(first) for first in _through(self._rows, firsts)]

    def windows(self, positions: Ints) -> Ints:
        return self._lanes.windows(positions)

    def _shards(self, draws: Ints) -> Ints:
        return np.searchsorted(self._draw_edges, draws, side="right") - 1


class Passes:
    """One order after another, without end: position p is in pass `p // size`."""

    def __init__(self, size: int, order_of: Callable[[int], Order]) -> None:
        self._size = size
        self._order_of = order_of
        self._orders: dict[int, Order] = {}

    def __getitem__(self, positions: Ints) -> Ints:
        indices = np.empty_like(positions)
        for order, rows, within in self._split(positions):
            indices[rows] = order[within]
        return indices

    def needed(self, positions: Ints) -> list[int]:
        return [index for order, _, within in self._split(positions) for index in shards_needed(order, within)]

    def at(self, position: int) -> Order:
        """The pass that a position is in."""
        return next(self._split(np.array([position])))[0]

    def _split(self, positions: Ints) -> Iterator[tuple[Order, slice | NDArray[np.bool_], Ints]]:
        numbers, within = np.divmod(positions, self._size)
        for number, rows in _groups(numbers):
            known = self._orders  # which another thread may replace
            if (order := known.get(number)) is None:
                order = self._order_of(number)
                self._orders = {n: other for n, other in known.items() if n == number - 1} | {number: order}
            yield order, rows, within[rows]


def make_order(
    size: int,
    key: int | None,
    *,
    sizes: Ints | None = None,
    lanes: int = 1,
    window: int = 1,
    bounds: Floats | None = None,
    rows: Ints | None = None,
) -> Order:
    """The order of one pass: natural if there is no key, and in lanes if the samples are in shards of these `sizes`."""
    if bounds is not None and key is not None:
        return Weighted(bounds, key) if sizes is None else WeightedLanes(bounds, sizes, key, lanes, window, rows)
    if sizes is not None:
        return Lanes(sizes, key, lanes, window, rows)
    return Strided(size) if key is None else Permutation(size, key)


def shards_needed(order: Order, positions: Ints) -> list[int]:
    """A sample from each shard to have at hand for these positions, or none if the order knows of no shards."""
    return order.needed(positions) if hasattr(order, "needed") else []


def _through(rows: Ints | None, places: Ints) -> Ints:
    return places if rows is None else rows[places]


def _groups(values: Ints) -> list[tuple[int, slice | NDArray[np.bool_]]]:
    """Each distinct value, with what selects it."""
    distinct = sorted(set(values.tolist()))
    return [(value, slice(None) if len(distinct) == 1 else values == value) for value in distinct]
