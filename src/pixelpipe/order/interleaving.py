"""Takes from several sequences in turn, so that every stretch of positions holds each in proportion."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pixelpipe.order.orders import Passes
from pixelpipe.types import Ints

_LOOKED_AT = 1 << 21  # the most draws that are looked up to tell which shards an epoch's end still needs


def interleave(positions: Ints, counts: Sequence[int], lanes: int = 1) -> tuple[Ints, Ints]:
    """For each of `sum(counts)` positions: whose turn it is, and how many turns that one has had.

    The sequences are halved again and again. Of the first p positions, the left half gets `p * left // total`, where
    `left` is its count. So with two, any stretch is within one of its share, and each halving may add one more.

    A position is in lane `p % lanes`, and so is a draw. Each lane of positions keeps to one lane of each sequence.
    """
    if len(counts) == 1:
        return np.zeros(len(positions), np.int64), positions
    half, total = len(counts) // 2, sum(counts)
    left, lane = sum(counts[:half]), positions % lanes
    start = positions - lane  # of the round, which has one position in each lane
    stop = np.minimum(start + lanes, total)
    before, after = _scaled(start, left, total), _scaled(stop, left, total)
    turn = np.where(stop - start == lanes, (lane - before) % lanes, lane)
    is_left = turn < after - before
    owners, draws = np.empty_like(positions), np.where(is_left, before + turn, stop - 1 - before - turn)
    for rows, first, some in ((is_left, 0, counts[:half]), (~is_left, half, counts[half:])):
        if np.count_nonzero(rows):
            inner, draws[rows] = interleave(draws[rows], some, lanes)
            owners[rows] = first + inner
    return owners, draws


def _scaled(values: Ints, numerator: int, denominator: int) -> Ints:
    wide = values if numerator * denominator < 2**63 else values.astype(object)
    return np.asarray(wide * numerator // denominator, np.int64)


class Interleaved:
    """Pass `number` over a mixture: `counts[i]` samples of `parts[i]`, from where the pass before it ended.

    The parts lie end to end from the indices `firsts`. For a remote part, `shards[i]` says where its shards end, and
    how many draws may be fetched ahead. No position from `stop` on will be asked for.
    """

    def __init__(
        self,
        parts: Sequence[Passes],
        counts: Sequence[int],
        firsts: Sequence[int],
        shards: Sequence[tuple[Ints, int] | None],
        number: int,
        lanes: int,
        stop: int,
    ) -> None:
        self._parts, self._counts, self._firsts, self._shards = parts, counts, firsts, shards
        self._number, self._lanes, self._stop = number, lanes, stop
        self._last_shards: dict[int, Ints] = {}

    def __len__(self) -> int:
        return sum(self._counts)

    def __getitem__(self, positions: Ints) -> Ints:
        owners, draws = interleave(positions, self._counts, self._lanes)
        indices = np.empty_like(positions)
        for owner in set(owners.tolist()):
            rows = owners == owner
            indices[rows] = self._firsts[owner] + self._parts[owner][draws[rows] + self._number * self._counts[owner]]
        return indices

    def needed(self, positions: Ints) -> list[int]:
        """A sample from each shard that a part is reading, or will read next, whether or not these positions use it."""
        found: list[int] = []
        lanes, total = np.unique(positions % self._lanes), len(self)
        owners, draws = interleave(positions, self._counts, self._lanes)
        for owner, shards in enumerate(self._shards):
            if shards is None or not (count := self._counts[owner]):
                continue
            own = draws[owners == owner]
            if not len(own):  # a part with a small weight keeps its shards between its turns
                near = int(positions[0]) * count // total
                own = np.minimum(near - near % self._lanes + lanes, count - 1)
            ahead = np.array(self._parts[owner].needed(own + self._number * count), np.int64)
            found += (self._firsts[owner] + self._before_the_end(owner, ahead, int(own.min()), *shards)).tolist()
        return found

    def _before_the_end(self, owner: int, ahead: Ints, draw: int, ends: Ints, reach: int) -> Ints:
        """Those of a part's shards that the epoch will get to."""
        count = self._counts[owner]
        end = min(count, -(-self._stop * count // len(self)) + 1)
        if draw < end - reach or reach > _LOOKED_AT or self._stop > len(self):
            return ahead
        if owner not in self._last_shards:
            draws = np.arange(max(0, end - reach), end) + self._number * count
            self._last_shards[owner] = np.unique(ends.searchsorted(self._parts[owner][draws], "right"))
        return ahead[np.isin(ends.searchsorted(ahead, "right"), self._last_shards[owner])]
