"""Pipes in the worker processes of torch's own DataLoader, where only the outermost may take a worker's share."""

from __future__ import annotations

import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from typing import Any

from torch.utils.data import get_worker_info
from torch.utils.data._utils import worker as torch_worker

_nested = ContextVar("nested", default=False)


def worker_share() -> tuple[int, int] | None:
    """This worker's number and their count, unless this is no worker, or another pipe is being read."""
    worker = None if _nested.get() else get_worker_info()
    return None if worker is None else (worker.id, worker.num_workers)


@contextmanager
def alone() -> Iterator[None]:
    """What is read inside is read whole, and not split among the workers a second time.

    Our own pipes see that in a variable of the thread. Other libraries' iterables ask torch, and nothing shows whether
    one will, so torch's answer is hidden too: by the worker's main thread only, so that no two threads race for it.
    """
    hidden = get_worker_info() if threading.current_thread() is threading.main_thread() else None
    token = _nested.set(True)
    if hidden is not None:
        torch_worker._worker_info = None
    try:
        yield
    finally:
        _nested.reset(token)
        if hidden is not None:
            torch_worker._worker_info = hidden


def each_alone(samples: Generator[Any, None, None]) -> Iterator[Any]:
    """The same samples, each made `alone`."""
    with closing(samples):
        while True:
            with alone():
                sample = next(samples, samples)
            if sample is samples:
                return
            yield sample
