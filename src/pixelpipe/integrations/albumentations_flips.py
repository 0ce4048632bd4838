"""Tells whether an Albumentations pipeline mirrored its image. Checked on Albumentations 2.0.8."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

_FLIPS = frozenset({"HorizontalFlip", "VerticalFlip", "Transpose", "D4", "Flip"})
_TURNS = ("e", "r90", "r180", "r270")  # the elements of D4 that mirror nothing


class FlipCounter:
    """Counts the reflections that a pipeline applies. It alters the pipeline's steps, so it needs its own copy."""

    def __init__(self, pipeline: object) -> None:
        self._count = 0
        self._watch(pipeline)

    def take(self) -> bool:
        """Whether there was an odd number of them since the last call."""
        count, self._count = self._count, 0
        return count % 2 == 1

    def _watch(self, step: object) -> None:
        for inner in getattr(step, "transforms", ()):
            self._watch(inner)
        if not _FLIPS.isdisjoint(kind.__name__ for kind in type(step).__mro__):
            vars(step)["apply_with_params"] = partial(self._counted, partial(type(step).apply_with_params, step))  # type: ignore[attr-defined]

    def _counted(self, apply: Callable[..., object], params: Mapping[str, object], **targets: object) -> object:
        self._count += params.get("group_element") not in _TURNS and params.get("d") != -1  # Flip's -1 is both axes
        return apply(params, **targets)
