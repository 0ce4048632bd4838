"""Turns what a user gives `.subset` and `.split` into indices."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pixelpipe.cache.placement import without_cache
from pixelpipe.chunks.lazy import view
from pixelpipe.errors import call_user_code
from pixelpipe.integrations.torch_workers import alone
from pixelpipe.order.interleaving import interleave
from pixelpipe.order.keys import derive
from pixelpipe.order.permutation import permuted
from pixelpipe.sources.base import Share
from pixelpipe.sources.blocks import chunks
from pixelpipe.sources.node import Node
from pixelpipe.stages.base import UserStage
from pixelpipe.stages.transform import TransformStage
from pixelpipe.storage.progress import progress
from pixelpipe.types import Ints


def whole_number(name: str, value: Any, least: float) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, not {value}")
    return operator.index(value)


def indices(which: Iterable[int], length: int) -> Ints:
    chosen = np.asarray(
        which if hasattr(which, "__array__") else sorted(which) if isinstance(which, Set) else list(which)
    )
    if chosen.dtype == np.bool_:
        if chosen.shape != (length,):
            raise ValueError(
                f"a mask needs one value for each of the {length} samples, but its shape is {chosen.shape}"
            )
        return np.flatnonzero(chosen)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise TypeError(f"indices must be a flat list of integers, not {chosen.dtype} values of shape {chosen.shape}")
    chosen = chosen.astype(np.int64)
    if (outside := (chosen < -length) | (chosen >= length)).any():
        raise IndexError(f"index {chosen[outside][0]} is outside a pipe of {length} samples")
    return np.where(chosen < 0, chosen + length, chosen)


def matching(node: Node, predicate: Callable[..., object]) -> Ints:
    """The samples that a predicate accepts, as they are before any final transforms."""
    node = without_cache(node)
    stages = list(node.stages)
    for place in reversed(range(len(stages))):
        stage = stages[place]
        if isinstance(stage, TransformStage):
            del stages[place]
        elif isinstance(stage, UserStage) and not stage.takes_plain_value:
            break

    def accepts(sample: object) -> bool:
        return call_user_code(bool, call_user_code(predicate, view(sample)))

    verdicts = bytearray()
    with progress("Choosing a subset", len(node)) as advance, alone():
        for chunk in chunks(Node(node.source, stages), Share()):
            verdicts += bytes(chunk.each(accepts, chunk.samples()))
            if chunk.failures:
                raise chunk.failures[0].explained(node.source.info.name)
            advance(len(chunk))
    return np.flatnonzero(np.frombuffer(verdicts, np.uint8))


def split(length: int, fractions: Sequence[float], seed: int, strata: ArrayLike | None = None) -> list[Ints]:
    """With a value for each sample in `strata`, the parts take turns along each value's samples."""
    shares = np.asarray(fractions)
    total = shares.sum() if shares.ndim == 1 and shares.dtype.kind in "iuf" and (shares >= 0).all() else math.nan
    if not (math.isclose(total, 1, abs_tol=1e-6) or (shares.dtype.kind != "f" and total == length)):
        raise ValueError(
            f".split takes fractions that add up to 1, or counts that add up to {length}, not {fractions!r}"
        )
    cuts = np.rint(np.cumsum(shares)[:-1] / max(total, 1e-9) * length).astype(np.int64)
    shuffled = permuted(length, derive(seed, "split"))
    if strata is None or not length:
        return [np.sort(part) for part in np.split(shuffled, cuts)]
    values = np.asarray(strata)
    if values.shape != (length,) or not all(np.ndim(value) == 0 for value in values[:1]):
        raise ValueError(f"stratify needs one class for each of the {length} samples, but its shape is {values.shape}")
    by_class = shuffled[np.argsort(values[shuffled], kind="stable")]
    owners, _ = interleave(np.arange(length), np.diff(cuts, prepend=0, append=length).tolist())
    return [np.sort(by_class[owners == part]) for part in range(len(shares))]
