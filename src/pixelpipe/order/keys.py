"""Keys: 64-bit values that stand for a random choice. Users' checkpoints depend on every bit computed here.

A key is a signed 64-bit integer, the only kind that TorchScript has, and arithmetic on it wraps.
"""

from __future__ import annotations

import hashlib

import numpy as np
from numpy.typing import NDArray

from pixelpipe.types import Ints

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_ONE, _27, _30, _31 = (np.uint64(n) for n in (1, 27, 30, 31))


def derive(*parts: int | str) -> int:
    """The key for a purpose, such as `derive(seed, epoch, "order")`."""
    text = "\0".join(part if isinstance(part, str) else str(int(part)) for part in parts)
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little", signed=True)


def fold(keys: Ints | int, counters: Ints | int) -> Ints:
    """The children of `keys` numbered `counters`, broadcast: output `counter` of a SplitMix64 started at `key`."""
    steps = (np.array(counters, np.int64, ndmin=1).view(np.uint64) + _ONE) * _GOLDEN
    state = np.asarray(keys, np.int64).view(np.uint64) + steps
    state ^= state >> _30
    state *= _FIRST
    state ^= state >> _27
    state *= _SECOND
    state ^= state >> _31
    return state.view(np.int64)


def unit(keys: Ints) -> NDArray[np.float64]:
    """Each key as a uniform number in [0, 1), from its low 53 bits."""
    return (keys & ((1 << 53) - 1)) * 2.0**-53
