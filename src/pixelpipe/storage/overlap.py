"""Overlaps many small requests to a file system, if they turn out to be mostly waiting, as on network storage."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_THREADS = 16
_PATIENCE = 0.05  # seconds


def overlapped(call: Callable[[_Item], _Result], items: Sequence[_Item]) -> Iterator[_Result]:
    """Like `map`. It turns to threads once it has waited more than it has worked, as otherwise they only slow it."""
    waited = worked = 0.0
    for done, item in enumerate(items):
        if waited > worked + _PATIENCE:
            pool = ThreadPoolExecutor(_THREADS)
            try:
                yield from pool.map(call, items[done:])
            finally:
                pool.shutdown(cancel_futures=True)
            return
        started, spent = time.perf_counter(), time.thread_time()
        result = call(item)
        spent = time.thread_time() - spent
        waited, worked = waited + time.perf_counter() - started - spent, worked + spent
        yield result
