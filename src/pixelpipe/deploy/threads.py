"""Spreads a list of files over the cores."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from pixelpipe.loader import cores

_Result = TypeVar("_Result")
_LONGEST_PART = 8  # files. Short parts keep all the threads busy when some files are large.


def usable_cores() -> int:
    """One in a DataLoader's worker, whose siblings have the others."""
    return 1 if torch.utils.data.get_worker_info() else max(min(len(cores.allowed()), _quota()), 1)


_quota = functools.cache(cores.quota)


@functools.cache
def _pool(threads: int) -> ThreadPoolExecutor:
    """The threads last, since each keeps its decoder's buffers."""
    return ThreadPoolExecutor(threads, "pixelpipe-read")


os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parts(count: int, work: Callable[[int, int], _Result], workers: int | None = None) -> list[_Result]:
    """`work(start, stop)` for consecutive parts of a list. Of several errors, it raises the first part's.

    With fewer than two `workers`, the caller does the work.
    """
    if count == 1:
        return [work(0, 1)]
    threads = usable_cores() if workers is None else max(workers, 1)
    length = min(max(count // (2 * threads), 1), _LONGEST_PART)
    parts = [(start, min(start + length, count)) for start in range(0, count, length)]
    if threads == 1:
        return [work(*part) for part in parts]
    futures = [_pool(threads).submit(work, *part) for part in parts]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()
