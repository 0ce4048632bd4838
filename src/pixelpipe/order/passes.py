"""Indices that also say which pass over the data they are for.

A mixture holds other samples in each pass, so whatever is built on one must tell it the pass. One batch may span two
passes, so each index carries its own, as an offset in its high bits. An offset of 0 is the first pass, unshuffled.
"""

from __future__ import annotations

from pixelpipe.order.keys import derive
from pixelpipe.order.orders import Order, shards_needed
from pixelpipe.types import Ints

_SEED, _NUMBER = 1 << 40, 1 << 48  # the offset's two parts count in these; checkpoints depend on them
_SEEDS, _NUMBERS = _NUMBER // _SEED, (1 << 63) // _NUMBER


def pass_offset(number: int, seed: int | None) -> int:
    """The offset that marks an index as being for this pass. With no seed, a mixture's parts stay in order."""
    short_seed = 0 if seed is None else 1 + derive(seed, "pass") % (_SEEDS - 1)
    return number % _NUMBERS * _NUMBER + short_seed * _SEED


def pass_of(offset: int) -> tuple[int, int | None]:
    """The pass's number and its seed."""
    number, rest = divmod(offset, _NUMBER)
    return number, rest // _SEED or None


def split_offsets(indices: Ints) -> tuple[Ints, Ints]:
    """The offsets, and the indices without them."""
    return indices & -_SEED, indices & (_SEED - 1)


class InPass:
    """An order whose indices are for pass `number`."""

    def __init__(self, order: Order, number: int, seed: int | None) -> None:
        self.order = order
        self.offset = pass_offset(number, seed)

    def __len__(self) -> int:
        return len(self.order)

    def __getitem__(self, positions: Ints) -> Ints:
        return self.order[positions] + self.offset

    def needed(self, positions: Ints) -> list[int]:
        return [index + self.offset for index in shards_needed(self.order, positions)]
