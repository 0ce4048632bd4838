"""Tells in a few microseconds whether a pipeline has been changed."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import chain
from operator import is_

from pixelpipe.transforms.adapters.recognition import descends_from

_LONGEST = 256  # a longer list in a transform is its data, and not its settings


class Snapshot:
    """Every value that a pipeline and its parts hold. It equals its copies for as long as none of those is replaced."""

    __slots__ = ("_places", "_values")

    def __init__(self, pipeline: object) -> None:
        self._places = list(_places_in(pipeline, set()))
        self._values = list(chain.from_iterable(self._places))

    def is_current(self) -> bool:
        values = list(chain.from_iterable(self._places))
        return len(values) == len(self._values) and all(map(is_, values, self._values))

    def __deepcopy__(self, memo: object) -> Snapshot:
        return self

    def __eq__(self, other: object) -> bool:
        return other is self and self.is_current()


def _places_in(value: object, seen: set[int]) -> Iterator[Collection[object]]:
    """Live views of the lists and attributes within `value`."""
    if descends_from("albumentations", value):
        value = getattr(value, "__dict__", None)
    if isinstance(value, list | dict) and id(value) not in seen and len(value) <= _LONGEST:
        seen.add(id(value))
        items = value.values() if isinstance(value, dict) else value
        yield items
        for item in list(items):
            yield from _places_in(item, seen)
