"""`Outcome`: what a worker's task gives. A `concurrent.futures.Future` would run far more Python for each batch."""

from __future__ import annotations

from collections.abc import Callable
from threading import Lock
from typing import Generic, TypeVar

T = TypeVar("T")


class Outcome(Generic[T]):
    """The result or the error of one call. Any number of threads may wait for it."""

    __slots__ = ("_error", "_is_settled", "_result", "_unsettled")
    _result: T

    def __init__(self) -> None:
        self._error: BaseException | None = None
        self._is_settled = False
        self._unsettled = Lock()
        self._unsettled.acquire()

    def settle(self, fn: Callable[..., T], *arguments: object) -> None:
        try:
            self._result = fn(*arguments)
        except BaseException as error:
            self._error = error
        self._is_settled = True
        self._unsettled.release()

    def wait(self, timeout: float | None = None) -> bool:
        """Whether it is settled within this many seconds."""
        if not self._is_settled and self._unsettled.acquire(timeout=-1 if timeout is None else timeout):
            self._unsettled.release()
        return self._is_settled

    def result(self) -> T:
        """Waits, and gives the call's result or raises its error."""
        self.wait()
        if self._error is not None:
            raise self._error
        return self._result
