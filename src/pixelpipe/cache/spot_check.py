"""Compares a few entries with what the user's code makes now. That finds what no key can: code that is random, or that
reads something which has changed."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from pixelpipe.cache.serialize import UnpackableError, flatten

_FIRST = 8  # rows that are all checked
_WIDEST_GAP = 8192
_NOISE = 1e-4  # of a float array's largest value: sums differ in their last bits between machines and thread counts


class SpotChecks:
    """Chooses the first few rows that it is shown, and then ones that lie ever further apart."""

    def __init__(self) -> None:
        self._shown = 0
        self._next = 0

    def among(self, rows: Sequence[int]) -> list[int]:
        first, due = self._shown, self._next  # threads that race here only check a few rows more or fewer
        chosen = []
        while (due := max(due, first)) < first + len(rows):
            chosen.append(rows[due - first])
            due += 1 if due + 1 < _FIRST else min(due, _WIDEST_GAP)
        self._shown, self._next = first + len(rows), due
        return chosen


def agree(kept: object, made: object) -> bool:
    if type(kept) is dict and type(made) is dict:
        return kept.keys() == made.keys() and all(agree(kept[name], made[name]) for name in kept)
    if isinstance(kept, list | tuple) and isinstance(made, list | tuple):
        return len(kept) == len(made) and all(map(agree, kept, made))
    one, other = _floats(kept), _floats(made)
    if one is not None and other is not None and one.shape == other.shape:
        largest = np.abs(one[np.isfinite(one)]).max(initial=0)
        return bool(np.allclose(one, other, 0, _NOISE * largest, equal_nan=True))
    try:
        (tree, arrays), (other_tree, other_arrays) = flatten(kept), flatten(made)
    except UnpackableError:
        return False
    return tree == other_tree and all(map(np.array_equal, arrays, other_arrays))


def _floats(value: object) -> np.typing.NDArray[np.float64] | None:
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        return value.double().numpy(force=True)
    is_float = isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f"
    return np.atleast_1d(np.asarray(value, np.float64)) if is_float else None
