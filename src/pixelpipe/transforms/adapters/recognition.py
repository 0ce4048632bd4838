"""Recognises other libraries' objects by the names of their types, and describes their counterparts."""

from collections.abc import Sequence
from typing import Any, NamedTuple


class NoCounterpart(Exception):
    """Says why an object of a known type cannot be converted."""


class ContainerSpec(NamedTuple):
    """A container that `containers.build` is to make, since that module imports these. `kind` is its class's name."""

    kind: str
    members: Sequence[object]
    arguments: tuple[Any, ...] = ()


def name_in(package: str, value: object) -> str | None:
    """The name of the exact type of `value`, if that is defined within `package`."""
    kind = type(value)
    return kind.__name__ if f"{kind.__module__}.".startswith(f"{package}.") else None


def descends_from(package: str, value: object) -> bool:
    return any(f"{kind.__module__}.".startswith(f"{package}.") for kind in type(value).__mro__)
