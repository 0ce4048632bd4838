"""Threads that work a little ahead of their caller, and give their results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from pixelpipe.integrations.torch_workers import use_one_core

T = TypeVar("T")
R = TypeVar("R")


class Workers:
    """A pool of `count` threads. With fewer than two, the caller does the work."""

    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, "pixelpipe-pack", use_one_core) if count > 1 else None
        self._ahead = count + max(2, count // 2)

    def map(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Unlike an executor's, it takes an item only when it has room for the result."""
        if self._pool is None:
            yield from map(work, items)
            return
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(self._pool.submit(work, item))
            if len(pending) >= self._ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)
