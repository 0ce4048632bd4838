"""What torch knows of workers: a DataLoader's worker info, and OpenMP's threads. Checked on torch 2.14.1."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

import torch
from torch.utils.data import get_worker_info
from torch.utils.data._utils import worker as torch_worker

T = TypeVar("T")

_nested = ContextVar("nested", default=False)


def worker_share() -> tuple[int, int] | None:
    """This worker's number and their count, in a DataLoader's worker. Only the outermost pipe takes a share."""
    worker = None if _nested.get() else get_worker_info()
    return None if worker is None else (worker.id, worker.num_workers)


def become_worker(number: int, count: int, seed: int, dataset: Any) -> None:
    """Makes `get_worker_info()` answer in this process as it does in a DataLoader's worker."""
    torch_worker._worker_info = torch_worker.WorkerInfo(id=number, num_workers=count, seed=seed, dataset=dataset)


@contextmanager
def alone() -> Iterator[None]:
    """What is read inside is read whole, and not split among a DataLoader's workers a second time.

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


def each_alone(samples: Generator[T, None, None]) -> Iterator[T]:
    """The same samples, each made `alone`."""
    with closing(samples):
        while True:
            with alone():
                try:
                    sample = next(samples)
                except StopIteration:
                    return
            yield sample


def use_one_core() -> None:
    """Keeps torch from starting a team of threads under this one. `torch.set_num_threads` would affect the model."""
    torch.get_num_threads()  # the first call in a thread applies the global setting
    with suppress(OSError, AttributeError):  # a build without OpenMP
        ctypes.CDLL(torch._C.__file__).omp_set_num_threads(1)
