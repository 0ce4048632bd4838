"""Cancels transfers, waits and the native core from another thread. A context variable reaches the code between."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

from pixelpipe.storage.errors import CancelledError


class Flag(Protocol):
    def set(self) -> None: ...


F = TypeVar("F", bound=Flag)


class Cancellation:
    """Once `cancel` is called, waits and transfers inside `with cancellation.applied()` raise CancelledError."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._interrupts: list[Callable[[], object]] = []
        self._flags: dict[type, Any] = {}

    @property
    def cancelled(self) -> bool:
        return self._event.is_set()

    def flag(self, kind: type[F]) -> F:
        """A flag of this kind that `cancel` sets, for code that cannot call Python."""
        flag: F = self._flags.get(kind) or self._flags.setdefault(kind, kind())
        if self.cancelled:
            flag.set()
        return flag

    def cancel(self) -> None:
        self._event.set()
        for flag in self._flags.copy().values():
            flag.set()
        for interrupt in self._interrupts.copy():
            with suppress(OSError, ValueError, RuntimeError):  # it has just ended by itself
                interrupt()

    @contextmanager
    def applied(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[Cancellation] = ContextVar("cancellation")
_NEVER = Cancellation()


def pause(seconds: float = 0.0) -> None:
    """Sleep, or raise as soon as this work is cancelled."""
    event = _current.get(_NEVER)._event
    if event.wait(seconds) if seconds else event.is_set():
        raise CancelledError("the transfer was cancelled")


@contextmanager
def interruptible(interrupt: Callable[[], object]) -> Iterator[None]:
    """Around a blocking call: `interrupt` is how another thread makes it return."""
    interrupts = _current.get(_NEVER)._interrupts
    interrupts.append(interrupt)
    try:
        pause()
        yield
    finally:
        interrupts.remove(interrupt)
        pause()  # an interrupted read looks like the end of the file
