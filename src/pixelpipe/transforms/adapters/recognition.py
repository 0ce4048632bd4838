"""What the tables of all the libraries share."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class NoCounterpart(Exception):
    """Says why an object of a known type cannot be converted."""


class Group(NamedTuple):
    """A container that is still to be built. `kind` is the name of ours."""

    kind: str
    members: Sequence[Any]
    arguments: tuple[Any, ...] = ()


def name_in(package: str, value: Any) -> str | None:
    """The name of the exact type of `value`, if that is defined within `package`."""
    kind = type(value)
    return kind.__name__ if f"{kind.__module__}.".startswith(f"{package}.") else None


def descends_from(package: str, value: Any) -> bool:
    return any(f"{kind.__module__}.".startswith(f"{package}.") for kind in type(value).__mro__)
