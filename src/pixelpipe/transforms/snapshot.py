"""Tells in a few microseconds whether one of an object's settings has been replaced."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from itertools import chain
from operator import is_

_LONGEST = 256  # a longer list in a transform is its data, and not its settings


class Snapshot:
    """The values in some lists and live views of dicts. It equals its copies until one of those values is replaced."""

    __slots__ = ("_places", "_values")

    def __init__(self, places: Iterable[Collection[object]]) -> None:
        self._places = list(places)
        self.update()

    def update(self) -> None:
        """Takes the values that the same places hold now."""
        self._values = list(chain.from_iterable(self._places))

    def is_current(self) -> bool:
        values = list(chain.from_iterable(self._places))
        return len(values) == len(self._values) and all(map(is_, values, self._values))

    def __deepcopy__(self, memo: object) -> Snapshot:
        return self

    def __eq__(self, other: object) -> bool:
        return other is self and self.is_current()


def places_in(root: object, has_settings: Callable[[object], bool]) -> Iterator[Collection[object]]:
    """The lists and dicts within `root`, and the attributes of each object there that `has_settings`."""
    seen: set[int] = set()
    waiting = [root]
    while waiting:
        value = waiting.pop()
        if has_settings(value):
            value = getattr(value, "__dict__", None)
        if isinstance(value, list | tuple | dict) and id(value) not in seen and len(value) <= _LONGEST:
            seen.add(id(value))
            items = value.values() if isinstance(value, dict) else value
            waiting += items
            if not isinstance(value, tuple):  # whose items cannot be replaced
                yield items
