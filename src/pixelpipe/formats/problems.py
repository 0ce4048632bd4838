"""Problems of a whole set. A pipe stops at the first, and `pixelpipe check` collects them all."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_COLLECTED: ContextVar[list[str] | None] = ContextVar("problems", default=None)


def refuse(message: str, kind: type[Exception] = ValueError) -> None:
    """Raises the error, unless this thread is `collecting`. The caller then goes on with its best reading."""
    if (collected := _COLLECTED.get()) is None:
        raise kind(message) from None
    collected.append(message)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Gives the list to which `refuse` adds its messages, in place of raising them."""
    collected: list[str] = []
    token = _COLLECTED.set(collected)
    try:
        yield collected
    finally:
        _COLLECTED.reset(token)


def is_collecting() -> bool:
    """Whether problems are being collected. Nothing parsed is stored then, or a later pipe would miss its problems."""
    return _COLLECTED.get() is not None
